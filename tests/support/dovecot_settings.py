"""Dovecot's settings, by topic. Debian 12 has Dovecot 2.3 and Debian 13 has 2.4, and each refuses the other's."""

import subprocess
from functools import cache
from string import Template

from tests.support.processes import program

BOTH = {
    "server": r"""
base_dir = $dir/run
state_dir = $dir/state
log_path = $dir/log
protocols = imap
listen = 127.0.0.1
auth_failure_delay = 0
mail_fsync = never
first_valid_uid = 1
namespace inbox {
  inbox = yes
  separator = /
  mailbox Trash {
    special_use = \Trash
    auto = create
  }
}
service anvil {
  chroot =
  unix_listener anvil-auth-penalty {
    mode = 0
  }
}
service imap-login {
  chroot =
  inet_listener imap {
    port = $port
  }
  inet_listener imaps {
    port = $tls
  }
}
""",
    "junk": r"""
namespace inbox {
  mailbox Rubbish {
    special_use = \Junk
    auto = create
  }
}
""",
    "public": """
namespace public {
  type = public
  separator = /
  prefix = Public/
}
""",
    "acl": "mail_plugins = acl\n",
    "oauth": "auth_mechanisms = plain xoauth2\n",
    "delivery": r"""
base_dir = $dir/home/run
log_path = /dev/stderr
ssl = no
stats_writer_socket_path =
namespace inbox {
  inbox = yes
  separator = .
  prefix = $prefix
  mailbox Rubbish {
    special_use = \Junk
  }
}
""",
    "lmtp": """
protocols = lmtp
state_dir = $dir/state
first_valid_uid = 1
service anvil {
  chroot =
}
""",
}

VERSION_2_3 = {
    "server": """
ssl_cert = <$dir/server.pem
ssl_key = <$dir/server.pem
mail_location = maildir:$dir/mail/%n
passdb {
  driver = passwd-file
  args = $dir/masters
  master = yes
}
passdb {
  driver = passwd-file
  args = username_format=anyone $dir/users
}
""",
    "anybody": """
userdb {
  driver = static
  args = uid=$uid gid=$gid home=$dir/mail/%n allow_all_users=yes
}
""",
    "staff": """
userdb {
  driver = passwd-file
  args = $dir/staff
  default_fields = uid=$uid gid=$gid home=$dir/mail/%n
}
service auth {
  unix_listener milter-nb-userdb {
    user = nobody
    mode = 0600
  }
}
""",
    "public": "namespace public {\n  location = maildir:$dir/mail/public\n}\n",
    "acl": "plugin {\n  acl = vfile\n}\n",
    "acl_user": "plugin {\n  acl_user = %u\n}\n",
    "delivery": "mail_location = maildir:$dir/home/mail\nplugin {\n  sieve_before = $dir/home/earlier.sieve\n}\n",
    "lmtp": """
passdb {
  driver = static
}
userdb {
  driver = static
  args = uid=$uid gid=$gid home=$dir/home allow_all_users=yes
}
""",
    "crypt": "plugin {\n  mail_crypt_global_public_key = <$dir/public.pem\n  mail_crypt_save_version = 2\n}\n",
    "special-use": "plugin {\n  sieve_extensions = +special-use\n}\n",
    "editheader": "plugin {\n  sieve_global_extensions = +editheader\n}\n",
    "no sieve": "plugin {\n  sieve_enabled = no\n}\n",
    # What the script of release 0.2.0 wrote.
    "released": """
lda_mailbox_autosubscribe = yes
plugin {
  sieve_before2 = $dir/milter-nb-junk.sieve
  sieve_global_extensions =  +special-use
}
protocol lda {
  mail_plugins = $$mail_plugins sieve
}
protocol lmtp {
  mail_plugins = $$mail_plugins sieve
}
""",
}

VERSION_2_4 = {
    "start": "dovecot_config_version = 2.4.0\ndovecot_storage_version = 2.4.0\n",
    "server": """
ssl_server_cert_file = $dir/server.pem
ssl_server_key_file = $dir/server.pem
mail_driver = maildir
mail_path = $dir/mail/%{user | username}
passdb masters {
  driver = passwd-file
  passwd_file_path = $dir/masters
  master = yes
}
passdb users {
  driver = passwd-file
  passwd_file_path = $dir/users
  auth_username_format = anyone
}
""",
    "staff": """
userdb passwd-file {
  passwd_file_path = $dir/staff
  fields {
    uid = $uid
    gid = $gid
    home = $dir/mail/%{user | username}
  }
}
service auth {
  unix_listener milter-nb-userdb {
    type = userdb
    user = nobody
    mode = 0600
  }
}
""",
    "anybody": """
userdb static {
  allow_all_users = yes
  fields {
    uid = $uid
    gid = $gid
    home = $dir/mail/%{user | username}
  }
}
""",
    "public": "namespace public {\n  mail_path = $dir/mail/public\n}\n",
    "acl": "acl_driver = vfile\n",
    "oauth": """
oauth2 {
  introspection_mode = local
  username_attribute = sub
  oauth2_local_validation {
    dict fs {
      fs posix {
        prefix = $dir/keys/
      }
    }
  }
}
""",
    "acl_user": "acl_user = %{user}\n",
    "delivery": """
mail_driver = maildir
mail_path = $dir/home/mail
sieve_script earlier {
  type = before
  path = $dir/home/earlier.sieve
}
sieve_script personal {
  path = $dir/home/sieve
  active_path = $dir/home/.dovecot.sieve
}
""",
    "lmtp": """
passdb static {
}
userdb static {
  allow_all_users = yes
  fields {
    uid = $uid
    gid = $gid
    home = $dir/home
  }
}
""",
    "crypt": "crypt_global_public_key_file = $dir/public.pem\n",
    "special-use": "sieve_extensions {\n  special-use = yes\n}\n",
    "editheader": "sieve_global_extensions {\n  editheader = yes\n}\n",
    "no sieve": "sieve_enabled = no\n",
    "released": """
lda_mailbox_autosubscribe = yes
sieve_script milter-nb {
  type = before
  path = $dir/milter-nb-junk.sieve
}
sieve_global_extensions/special-use = yes
protocol lda {
  mail_plugins/sieve = yes
}
protocol lmtp {
  mail_plugins/sieve = yes
}
""",
}


@cache
def is_2_3():
    return subprocess.check_output([program("dovecot"), "--version"]).startswith(b"2.3.")


def text(topics, **values):
    """A whole dovecot.conf."""
    return part(["start", *topics], **values)


def part(topics, **values):
    own = VERSION_2_3 if is_2_3() else VERSION_2_4
    pieces = [table.get(topic, "") for topic in topics for table in (BOTH, own)]
    return Template("".join(pieces)).substitute(values)
