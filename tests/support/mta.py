"""Postfix and Sendmail. Neither asks DNS, or relays anywhere but to a test's own Sink."""

import email
import os
import pwd
import shutil
import smtplib
import subprocess
import sys
import time
from pathlib import Path

from tests.support.processes import Scratch, UnavailableError, eventually, free_port, listens, need_root, program

CONFIG = Path(__file__).parents[2] / "config"
NOBODY = pwd.getpwnam("nobody")

MAIN_CF = """compatibility_level = 3.6
queue_directory = {dir}/queue
data_directory = {dir}/data
maillog_file = /dev/stdout
myhostname = mx.example.test
mydestination =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.1/32
alias_maps =
alias_database =
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
default_transport = error:no relay
relay_transport = error:no relay
local_transport = error:no local
local_header_rewrite_clients =
smtpd_relay_restrictions = reject_unauth_destination
smtpd_authorized_xclient_hosts = 127.0.0.1
virtual_mailbox_domains = example.test
virtual_mailbox_base = {dir}/mail
virtual_mailbox_maps = static:./
virtual_uid_maps = static:{uid}
virtual_gid_maps = static:{gid}
in_flow_delay = 0
non_smtpd_milters = $smtpd_milters
"""
MASTER_CF = """127.0.0.1:{port} inet n - {chroot} - - smtpd
pickup unix n - n 60 1 pickup
cleanup unix n - {chroot} - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
proxymap unix - - n - - proxymap
anvil unix - - n - 1 anvil
error unix - - n - - error
retry unix - - n - - error
virtual unix - n n - - virtual
smtp unix - - n - - smtp
scache unix - - n - 1 scache
showq unix n - n - - showq
postlog unix-dgram n - n - 1 postlogd
"""
SENDMAIL_MC = """include(`{cf}m4/cf.m4')
OSTYPE(`linux')
define(`confDOMAIN_NAME', `mx.example.test')
define(`QUEUE_DIR', `{dir}/queue')
define(`confPID_FILE', `{dir}/pid')
define(`STATUS_FILE', `{dir}/statistics')
define(`ALIAS_FILE', `')
define(`confSERVICE_SWITCH_FILE', `{dir}/switch')
define(`confHOSTS_FILE', `{dir}/hosts')
define(`confTO_IDENT', `0')
define(`confQUEUE_LA', `1000')
define(`confREFUSE_LA', `1000')
define(`confDONT_PROBE_INTERFACES', `True')
define(`confDONT_BLAME_SENDMAIL', `TrustStickyBit')
define(`LOCAL_MAILER_PATH', `{dir}/deliver')
define(`LOCAL_MAILER_ARGS', `deliver $u')
MODIFY_MAILER_FLAGS(`LOCAL', `-w')
MODIFY_MAILER_FLAGS(`LOCAL', `-A')
MODIFY_MAILER_FLAGS(`LOCAL', `-5')
FEATURE(`nocanonify')
FEATURE(`accept_unresolvable_domains')
FEATURE(`no_default_msa')
DAEMON_OPTIONS(`Addr=127.0.0.1, Port={port}, Name=MTA')
LOCAL_DOMAIN(`example.test')
{milter}
MAILER(`local')
"""


class Mta(Scratch):
    """Delivers all mail for example.test into one folder."""

    def __init__(self):
        need_root(type(self).__name__)
        super().__init__()
        self.port, self.inbox = free_port(), self.dir / "mail" / "new"
        self.inbox.mkdir(parents=True)
        for folder in (self.inbox, self.inbox.parent):
            os.chown(folder, NOBODY.pw_uid, NOBODY.pw_gid)

    def smtp(self):
        return smtplib.SMTP("127.0.0.1", self.port, "client.example.test", timeout=30)

    def submit(self, raw, xclient="", sender="<eve@example.test>", recipients=("<ada@example.test>",)):
        """The addresses are sent as they are, and may have options after them."""
        with self.smtp() as smtp:
            if xclient:
                assert smtp.docmd("XCLIENT", xclient)[0] == 220
            smtp.ehlo()
            for command in (f"MAIL FROM:{sender}", *(f"RCPT TO:{recipient}" for recipient in recipients)):
                assert smtp.docmd(command)[0] == 250
            code, text = smtp.data(raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
            if code != 250:
                raise smtplib.SMTPDataError(code, text)

    def collect(self):
        """The next delivered message, as bytes."""
        path = eventually(lambda: next(self.inbox.iterdir(), None))
        raw = path.read_bytes()
        path.unlink()
        return raw

    def deliver(self, raw, xclient=""):
        self.submit(raw, xclient)
        return email.message_from_bytes(self.collect())


class Postfix(Mta):
    def __init__(self):
        self.postfix = program("postfix")
        super().__init__()
        self.etc, self.queue = self.dir / "etc", self.dir / "queue"
        for name in ("etc", "queue", "data"):
            (self.dir / name).mkdir()
        shutil.chown(self.dir / "data", "postfix")

    def configure(self, milter, chroot=False, extra=""):
        """With the shipped snippet, pointed at `milter`."""
        fields = {"dir": self.dir, "port": self.port, "uid": NOBODY.pw_uid, "gid": NOBODY.pw_gid}
        snippet = (CONFIG / "postfix-main.cf").read_text().replace("inet:127.0.0.1:8897", str(milter))
        texts = {"main.cf": MAIN_CF + "{snippet}", "master.cf": MASTER_CF}
        for name, text in texts.items():
            (self.etc / name).write_text(text.format(chroot="y" if chroot else "n", snippet=snippet + extra, **fields))
            os.utime(self.etc / name, (time.time() - 60,) * 2)  # Postfix waits for a fresh file to age

    def start(self, milter, chroot=False, extra=""):
        self.configure(milter, chroot, extra)
        subprocess.run([self.postfix, "-c", self.etc, "check"], check=True, capture_output=True)
        self.spawn(program("master", "/usr/lib/postfix/sbin"), "-c", self.etc, "-d", "-e", 900)
        eventually(lambda: listens(self.port))
        return self

    def held(self):
        return self.queued("hold")

    def queued(self, *queues):
        names = queues or ("maildrop", "incoming", "active", "deferred", "hold")
        return [path for name in names for path in (self.queue / name).rglob("*") if path.is_file()]

    def run(self, name, *argv):
        return subprocess.run([program(name), "-c", self.etc, *argv], check=True, capture_output=True).stdout


class Sink(Scratch):
    """An SMTP server that keeps each message in a file, under headers that give its envelope."""

    def __init__(self):
        need_root("smtp-sink")
        super().__init__()
        self.port, self.inbox = free_port(), self.dir / "mail"
        self.inbox.mkdir()
        shutil.chown(self.inbox, "nobody")

    def start(self):
        self.spawn(program("smtp-sink"), "-u", "nobody", "-d", f"{self.inbox}/", f"127.0.0.1:{self.port}", 10)
        eventually(lambda: listens(self.port))
        return self


class Sendmail(Mta):
    ROOT = Path(sys.prefix, "sendmail")

    def __init__(self):
        self.m4, self.binary = program("m4"), self.ROOT / "usr/libexec/sendmail/sendmail"
        if not self.binary.exists():
            raise UnavailableError("Sendmail is not unpacked; `make test` does that")
        super().__init__()

    def start(self, milter):
        socket = f"inet:{milter.port}@{milter.host}" if milter.port else str(milter)
        snippet = (CONFIG / "sendmail.mc").read_text().replace("inet:8897@127.0.0.1", socket)
        cf = f"{self.ROOT}/usr/share/sendmail/cf/"
        (self.dir / "queue").mkdir(0o700)
        (self.dir / "switch").write_text("hosts files\naliases files\n")
        (self.dir / "hosts").write_text("127.0.0.1 mx.example.test localhost\n")
        self.inbox.parent.chmod(0o777)
        self.inbox.chmod(0o777)
        (self.dir / "deliver").write_text(f"#!/bin/sh\ncd {self.inbox} && /bin/cat >../$$ && /bin/mv ../$$ .\n")
        (self.dir / "deliver").chmod(0o755)
        source = SENDMAIL_MC.format(cf=cf, dir=self.dir, port=self.port, milter=snippet)
        built = subprocess.run([self.m4, f"-D_CF_DIR_={cf}"], input=source, text=True, capture_output=True, check=True)
        (self.dir / "sendmail.cf").write_text(built.stdout)
        libraries = ":".join(map(str, self.ROOT.glob("**/lib/*-linux-gnu")))
        self.environment = os.environ | {"LD_LIBRARY_PATH": libraries}
        self.command = [program("unshare"), *self._isolation(), "sh", self.binary, "-C", self.dir / "sendmail.cf"]
        self.server = self.spawn(*self.command, "-bD", env=self.environment)
        eventually(self._listens)
        return self

    def _isolation(self):
        # Sendmail sleeps for a minute unless the host's name has a dot, so it gets a name of its own.
        return ["--uts", "sh", "-c", 'hostname mx.example.test && exec "$@"']

    def _listens(self):
        return listens(self.port)

    def held(self):
        return list((self.dir / "queue").glob("hf*"))


class SendmailWithClients(Sendmail):
    """Sendmail has no XCLIENT. So it gets a network of its own, where each client is an address on loopback."""

    def __init__(self, clients):
        """`clients` has each address's name, which may be empty."""
        self.ip, self.nsenter, self.clients = program("ip"), program("nsenter"), clients
        super().__init__()

    def submit_from(self, client, raw):
        script = (
            f"import smtplib, sys; smtplib.SMTP('127.0.0.1', {self.port}, 'client.example.test', 30, ({client!r}, 0))"
            ".sendmail('eve@example.test', 'ada@example.test', sys.stdin.read())"
        )
        subprocess.run(
            [self.nsenter, "-t", str(self.server.pid), "-n", sys.executable, "-c", script], input=raw, check=True
        )

    def _isolation(self):
        with (self.dir / "hosts").open("a") as hosts:
            hosts.writelines(f"{address} {name}\n" for address, name in self.clients.items() if name)
        (self.dir / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        steps = [f"mount --bind {self.dir / name} /etc/{name}" for name in ("hosts", "nsswitch.conf")]
        steps += [f"{self.ip} link set lo up", *(f"{self.ip} address add {each} dev lo" for each in self.clients)]
        return ["--uts", "--net", "--mount", "sh", "-c", " && ".join([*steps, super()._isolation()[-1]])]

    def _listens(self):
        return f":{self.port:04X} " in Path(f"/proc/{self.server.pid}/net/tcp").read_text()
