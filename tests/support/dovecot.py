import grp
import itertools
import os
import pwd
import signal
from datetime import datetime, timedelta
from pathlib import Path

import trustme
from imapclient import IMAPClient

from tests.support.processes import Scratch, children, eventually, free_port, listens, program

PASSWORD, MASTER_PASSWORD = "s3cret pässword", "master-s3cret"
CONF = """base_dir = {dir}/run
state_dir = {dir}/state
log_path = {dir}/log
protocols = imap
listen = 127.0.0.1
ssl_cert = <{dir}/server.pem
ssl_key = <{dir}/server.pem
auth_failure_delay = 0
mail_fsync = never
mail_location = maildir:{dir}/mail/%n
first_valid_uid = 1
namespace inbox {{
  inbox = yes
  separator = /
{junk}  mailbox Trash {{
    special_use = \\Trash
    auto = create
  }}
}}
passdb {{
  driver = passwd-file
  args = {dir}/masters
  master = yes
}}
passdb {{
  driver = passwd-file
  args = username_format=anyone {dir}/users
}}
userdb {{
  driver = static
  args = uid={uid} gid={gid} home={dir}/mail/%n allow_all_users=yes
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


JUNK = "  mailbox Rubbish {\n    special_use = \\Junk\n    auto = create\n  }\n"
PUBLIC = (
    "namespace {{\n  type = public\n  separator = /\n  prefix = Public/\n  location = maildir:{dir}/mail/public\n}}\n"
)


class Dovecot(Scratch):
    """Any user name logs in with PASSWORD. The folder marked as Junk is called Rubbish."""

    def __init__(self, extra="", junk=True, public=False, capabilities=None, acl=False, acl_user=False):
        self.dovecot = program("dovecot")
        super().__init__()
        self.port, self.tls_port, self.numbers = free_port(), free_port(), itertools.count()
        owner = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
        (self.dir / "mail").mkdir()
        os.chown(self.dir / "mail", owner.pw_uid, owner.pw_gid)
        if os.geteuid():
            extra += f"default_internal_user = {owner.pw_name}\ndefault_login_user = {owner.pw_name}\n"
            extra += f"default_internal_group = {grp.getgrgid(owner.pw_gid).gr_name}\n"
        if public:
            extra += PUBLIC.format(dir=self.dir)
        if capabilities:
            extra += f"imap_capability = {capabilities}\n"
        if acl:
            extra += "mail_plugins = acl\nplugin {\n  acl = vfile\n" + "  acl_user = %u\n" * acl_user + "}\n"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.dir / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.dir / "server.pem")
        (self.dir / "masters").write_text(f"master:{{PLAIN}}{MASTER_PASSWORD}\n")
        (self.dir / "users").write_text(f"anyone:{{PLAIN}}{PASSWORD}\n")
        (self.dir / "password").write_text(PASSWORD + "\n")
        (self.dir / "password").chmod(0o600)
        fields = {
            "dir": self.dir,
            "junk": JUNK if junk else "",
            "port": self.port,
            "tls_port": self.tls_port,
            "uid": owner.pw_uid,
            "gid": owner.pw_gid,
        }
        (self.dir / "conf").write_text(CONF.format(**fields) + extra)
        self.spawn(self.dovecot, "-F", "-c", self.dir / "conf")
        eventually(lambda: listens(self.port))

    def kick(self):
        """Cut every session off."""
        for pid in children(self.processes[-1].pid):
            if Path(f"/proc/{pid}/comm").read_text() == "imap\n":
                os.kill(pid, signal.SIGKILL)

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
