"""The shipped rule, installed by the shipped script, in Dovecot's own delivery agent."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.mta import NOBODY
from tests.support.processes import Scratch, need_root, program
from tests.support.site import HAM, SPAM

SCRIPT = Path(__file__).parents[2] / "scripts/install-sieve"
CONF = """mail_location = maildir:{dir}/home/mail
base_dir = {dir}/home/run
log_path = /dev/stderr
ssl = no
stats_writer_socket_path =
protocol lda {{
  mail_plugins = sieve
}}
namespace inbox {{
  inbox = yes
  separator = .
  prefix = {prefix}
  mailbox Rubbish {{
    special_use = \\Junk
  }}
}}
plugin {{
  sieve_before = {dir}/home/earlier.sieve
}}
!include_try conf.d/*.conf
"""


@pytest.mark.parametrize(
    ("prefix", "existing", "used"),
    [
        ("", ["Rubbish", "Junk"], "Rubbish"),
        ("", ["Spam"], "Spam"),
        ("INBOX.", ["Spam"], "Spam"),
        ("", [], "Junk"),
        ("INBOX.", [], "Junk"),
    ],
)
def test_spam_goes_to_the_users_real_junk_folder(start, prefix, existing, used):
    need_root("delivering as another user")
    lda, root = program("dovecot-lda", "/usr/lib/dovecot"), start(Scratch()).dir
    mail = root / "home/mail"
    for folder in [root / "conf.d", *(mail / f".{name}" / part for name in existing for part in ("cur", "new", "tmp"))]:
        folder.mkdir(parents=True)
    mail.mkdir(parents=True, exist_ok=True)
    (root / "dovecot.conf").write_text(CONF.format(dir=root, prefix=prefix))
    (root / "home/earlier.sieve").write_text(
        f'require ["fileinto", "mailbox"]; if exists "X-Old" {{ fileinto :create "{prefix}Old"; }}'
    )
    subprocess.run(["chown", "-R", NOBODY.pw_name, root / "home"], check=True)
    for _ in range(2):
        subprocess.run([SCRIPT, root], check=True, env={"PATH": f"{os.environ['PATH']}:/usr/sbin"})

    for raw in (b"X-Spam-Flag: YES\n" + SPAM, HAM, b"X-Old: y\n" + HAM):
        user = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "env": {"HOME": str(root / "home"), "USER": "nobody"}}
        subprocess.run([lda, "-c", root / "dovecot.conf"], input=raw, check=True, **user)

    assert sorted(path.parents[1].name for path in mail.glob("**/new/*")) == sorted([f".{used}", ".Old", "mail"])
    assert existing or used in (mail / "subscriptions").read_text()
