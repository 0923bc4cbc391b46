import grp
import hmac
import itertools
import json
import os
import pwd
import signal
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import trustme
from imapclient import IMAPClient

from tests.support import dovecot_settings
from tests.support.processes import Scratch, children, eventually, free_port, listens, program

PASSWORD, MASTER_PASSWORD = "s3cret pässword", "master-s3cret"


class Dovecot(Scratch):
    """Any user name logs in with PASSWORD. The folder marked as Junk is called Rubbish."""

    def __init__(self, extra="", capabilities=None, junk=True, staff=False, **topics):
        """`topics` turns on others of those in dovecot_settings. With `staff`, only the users in that file exist."""
        self.dovecot = program("dovecot")
        super().__init__()
        self.port, self.tls_port, self.numbers = free_port(), free_port(), itertools.count()
        owner = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
        (self.dir / "mail").mkdir()
        os.chown(self.dir / "mail", owner.pw_uid, owner.pw_gid)
        if os.geteuid():
            extra += f"default_internal_user = {owner.pw_name}\ndefault_login_user = {owner.pw_name}\n"
            extra += f"default_internal_group = {grp.getgrgid(owner.pw_gid).gr_name}\n"
        if capabilities:
            extra += f"imap_capability = {capabilities}\n"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.dir / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.dir / "server.pem")
        (self.dir / "masters").write_text(f"master:{{PLAIN}}{MASTER_PASSWORD}\n")
        (self.dir / "users").write_text(f"anyone:{{PLAIN}}{PASSWORD}\n")
        (self.dir / "staff").touch()
        (self.dir / "password").write_text(PASSWORD + "\n")
        (self.dir / "password").chmod(0o600)
        wanted = {"server": True, "staff" if staff else "anybody": True, "junk": junk} | topics
        values = {"dir": self.dir, "port": self.port, "tls": self.tls_port, "uid": owner.pw_uid, "gid": owner.pw_gid}
        (self.dir / "conf").write_text(dovecot_settings.text(filter(wanted.get, wanted), **values) + extra)
        self.spawn(self.dovecot, "-F", "-c", self.dir / "conf")
        eventually(lambda: listens(self.port))

    def kick(self):
        """Cut every session off."""
        for pid in children(self.processes[-1].pid):
            with suppress(FileNotFoundError, ProcessLookupError):  # it may end by itself at any moment
                if Path(f"/proc/{pid}/comm").read_text() == "imap\n":
                    os.kill(pid, signal.SIGKILL)

    def issue_token(self, name):
        """Dovecot 2.3 checks it as a password, and 2.4 as a JSON Web Token (RFC 7519)."""

        def encoded(data):
            return urlsafe_b64encode(data).rstrip(b"=")

        key, claims = b"k" * 32, {"sub": name, "exp": int(time.time()) + 600}
        signed = b".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256", "typ": "JWT"}, claims))
        token = (signed + b"." + encoded(hmac.digest(key, signed, "sha256"))).decode()
        (self.dir / "keys/default/HS256").mkdir(parents=True)
        (self.dir / "keys/default/HS256/default").write_bytes(b64encode(key))
        (self.dir / "users").write_text(f"anyone:{{PLAIN}}{token}\n")
        os.utime(self.dir / "users", (0, 0))
        return token

    def user(self, name=None):
        return User(self, name or f"user{next(self.numbers)}")


class User:
    """Someone at a mail program."""

    def __init__(self, server, name):
        self.name, self.maildir = name, server.dir / "mail" / name
        self.imap = IMAPClient("127.0.0.1", server.port, ssl=False)
        self.imap.plain_login(name, PASSWORD)
        self.account = {"host": "127.0.0.1", "port": server.port, "tls": "none", "user": name}
        self.account["password_file"] = str(server.dir / "password")

    def put(self, folder, *messages, flags=("\\Seen",), days_ago=0):
        if not self.imap.folder_exists(folder):
            self.imap.create_folder(folder)
        for raw in messages:
            self.imap.append(folder, raw.replace(b"\n", b"\r\n"), flags, datetime.now() - timedelta(days_ago))

    def everything_in(self, folder):
        self.imap.select_folder(folder)
        return self.imap.search("ALL")

    def move(self, source, target):
        self.imap.move(self.everything_in(source), target)

    def flag(self, folder, *flags):
        self.imap.set_flags(self.everything_in(folder), flags)

    def empty(self, folder):
        self.flag(folder, "\\Deleted")
        self.imap.expunge()
