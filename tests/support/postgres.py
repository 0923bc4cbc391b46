import itertools
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.support.processes import Scratch, children, eventually, free_port, is_running, program


class Postgres(Scratch):
    def __init__(self):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb, self.postgres = program("initdb", *folders), program("postgres", *folders)
        super().__init__()
        self.port, self.numbers = free_port(), itertools.count()
        self.owner = {} if os.geteuid() else {"user": "nobody", "cwd": self.dir}
        if self.owner:
            shutil.chown(self.dir, "nobody")
        command = [initdb, "-D", self.dir / "data", "-U", "admin", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(command, check=True, capture_output=True, **self.owner)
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
