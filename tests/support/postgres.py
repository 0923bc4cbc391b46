import itertools
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psycopg
import trustme

from tests.support.processes import Scratch, children, eventually, free_port, is_running, listens, program


class Postgres(Scratch):
    def __init__(self, tls=False):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb, self.postgres = program("initdb", *folders), program("postgres", *folders)
        super().__init__()
        self.port, self.numbers = free_port(), itertools.count()
        self.owner = {} if os.geteuid() else {"user": "nobody", "cwd": self.dir}
        if self.owner:
            shutil.chown(self.dir, "nobody")
        command = [initdb, "-D", self.dir / "data", "-U", "admin", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(command, check=True, capture_output=True, **self.owner)
        if tls:
            authority = trustme.CA()
            authority.cert_pem.write_to_path(self.dir / "ca.pem")
            issued = authority.issue_cert("127.0.0.1")
            for file in (self.dir / "data/server.crt", self.dir / "data/server.key"):
                issued.private_key_and_cert_chain_pem.write_to_path(file)
                file.chmod(0o600)
                os.chown(file, file.parent.stat().st_uid, -1)
            (self.dir / "data/postgresql.auto.conf").write_text("ssl = on\n")
        self.start()

    def start(self):
        options = ["-D", self.dir / "data", "-h", "127.0.0.1", "-p", self.port, "-k", self.dir]
        self.server = self.spawn(self.postgres, *options, **self.owner)
        eventually(self._answers, 60)

    def _answers(self):
        with suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")

    def crash(self):
        pids = children(self.server.pid)
        self.server.kill()
        self.server.wait()
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        eventually(lambda: not any(map(is_running, pids)))

    def stop(self):
        self.server.send_signal(signal.SIGINT)  # SIGTERM would wait for the clients to leave
        super().stop()

    def url(self, database, role="admin"):
        return f"postgresql://{role}@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, database="postgres", role="admin"):
        with psycopg.connect(self.url(database, role), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        name = f"site{next(self.numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return name


class PgBouncer(Scratch):
    """In transaction mode, where one client's statements may go to several server sessions."""

    url = Postgres.url

    def __init__(self, server):
        pgbouncer = program("pgbouncer")
        super().__init__()
        self.port = free_port()
        (self.dir / "conf").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port} user=admin\n[pgbouncer]\npool_mode = transaction\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = any\n"
        )
        self.spawn(pgbouncer, self.dir / "conf", **server.owner)
        eventually(lambda: listens(self.port))
