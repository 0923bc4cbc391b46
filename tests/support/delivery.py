"""A Dovecot folder that is laid out as Debian's is, with one user to deliver to."""

import os
import smtplib
import subprocess
from pathlib import Path

from tests.support import dovecot_settings
from tests.support.mta import NOBODY
from tests.support.processes import Scratch, eventually, need_root, program

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "scripts/install-sieve"
RELEASED_RULE = r"""require ["fileinto", "mailbox", "special-use"];
if header :is "X-Spam-Flag" "YES" { fileinto :specialuse "\\Junk" "Junk"; stop; }"""


class Delivery(Scratch):
    """A rule for everyone files mail that has X-Old into Old, and the user's script files X-Own into Own."""

    def __init__(self, prefix="", folders=()):
        need_root("delivering as another user")
        self.lda = program("dovecot-lda", "/usr/lib/dovecot")
        super().__init__()
        self.home, self.mail, self.main = self.dir / "home", self.dir / "home/mail", self.dir / "dovecot.conf"
        for folder in (self.dir / "conf.d", self.mail, self.home / "sieve"):
            folder.mkdir(parents=True)
        for name in folders:
            for part in ("cur", "new", "tmp"):
                (self.mail / f".{name}" / part).mkdir(parents=True)
        values = {"dir": self.dir, "prefix": prefix, "uid": NOBODY.pw_uid, "gid": NOBODY.pw_gid}
        settings = dovecot_settings.text(["delivery", "lmtp"], **values)
        self.main.write_text(settings + "!include_try conf.d/*.conf\n!include_try local.conf\n")
        for path, name in (("earlier.sieve", "Old"), ("sieve/own.sieve", "Own")):
            rule = f'require ["fileinto", "mailbox"]; if exists "X-{name}" {{ fileinto :create "{prefix}{name}"; }}'
            (self.home / path).write_text(rule)
        (self.home / ".dovecot.sieve").symlink_to("sieve/own.sieve")
        subprocess.run(["chown", "-R", NOBODY.pw_name, self.home], check=True)

    def add(self, file, text):
        with (self.dir / file).open("a") as stream:
            stream.write(text)

    def add_topic(self, file, topic):
        self.add(file, dovecot_settings.part([topic], dir=self.dir))

    def set_encryption_key(self):
        private = subprocess.check_output([program("openssl"), "ecparam", "-name", "prime256v1", "-genkey"])
        subprocess.run(["openssl", "pkey", "-pubout", "-out", self.dir / "public.pem"], input=private, check=True)
        self.add_topic("conf.d/10-crypt.conf", "crypt")

    def attempt(self, **options):
        return subprocess.run([SCRIPT, self.dir], capture_output=True, text=True, **options)

    def install(self):
        done = self.attempt()
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install_as_released(self):
        (self.dir / "milter-nb-junk.sieve").write_text(RELEASED_RULE)
        self.add_topic("conf.d/99-milter-nb.conf", "released")
        subprocess.run(["sievec", "-c", self.main, self.dir / "milter-nb-junk.sieve"], check=True)

    def deliver(self, raw, protocol="lda"):
        """The file that the message is stored in."""
        earlier = set(self.mail.glob("**/new/*"))
        {"lda": self._by_lda, "lmtp": self._by_lmtp}[protocol](raw)
        (file,) = set(self.mail.glob("**/new/*")) - earlier
        return file

    def folder_of(self, raw, protocol="lda"):
        folder = self.deliver(raw, protocol).parents[1]
        return "INBOX" if folder == self.mail else folder.name.removeprefix(".")

    def files(self):
        """All that can be known about each file in the folder."""
        found = {}
        for path in self.dir.rglob("*"):
            if not path.is_dir():
                status = path.lstat()
                found[path] = (path.read_bytes(), status.st_mode, status.st_uid, status.st_gid, status.st_mtime_ns)
        return found

    def _by_lda(self, raw):
        user = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "env": {"HOME": str(self.home), "USER": "nobody"}}
        done = subprocess.run([self.lda, "-c", self.main], input=raw, capture_output=True, **user)
        assert (done.returncode, b"Error: sieve" in done.stderr) == (0, False), done.stderr

    def _by_lmtp(self, raw):
        program("lmtp", "/usr/lib/dovecot")
        socket = self.home / "run/lmtp"
        self.spawn(program("dovecot"), "-F", "-c", self.main)
        eventually((self.home / "run/master.pid").exists)
        with smtplib.LMTP(os.fspath(socket), local_hostname="localhost", timeout=20) as client:
            client.sendmail("ada@example.org", "nobody@example.org", raw.replace(b"\n", b"\r\n"))
        self.stop()
