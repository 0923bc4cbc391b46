"""The shipped rule, installed by the shipped script, in Dovecot's own delivery agent."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support import dovecot_settings
from tests.support.mta import NOBODY
from tests.support.processes import Scratch, need_root, program
from tests.support.site import HAM, SPAM

SCRIPT = Path(__file__).parents[2] / "scripts/install-sieve"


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
    settings = dovecot_settings.text(["delivery"], dir=root, prefix=prefix)
    (root / "dovecot.conf").write_text(settings + "!include_try conf.d/*.conf\n")
    (root / "home/sieve").mkdir()
    for path, name in (("earlier.sieve", "Old"), ("sieve/own.sieve", "Own")):
        rule = f'require ["fileinto", "mailbox"]; if exists "X-{name}" {{ fileinto :create "{prefix}{name}"; }}'
        (root / "home" / path).write_text(rule)
    (root / "home/.dovecot.sieve").symlink_to("sieve/own.sieve")
    subprocess.run(["chown", "-R", NOBODY.pw_name, root / "home"], check=True)
    for _ in range(2):
        subprocess.run([SCRIPT, root], check=True, env={"PATH": f"{os.environ['PATH']}:/usr/sbin"})

    for raw in (b"X-Spam-Flag: YES\n" + SPAM, HAM, b"X-Old: y\nX-Spam-Flag: YES\n" + HAM, b"X-Own: y\n" + HAM):
        user = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "env": {"HOME": str(root / "home"), "USER": "nobody"}}
        subprocess.run([lda, "-c", root / "dovecot.conf"], input=raw, check=True, **user)

    assert sorted(path.parents[1].name for path in mail.glob("**/new/*")) == sorted(
        [f".{used}", ".Old", ".Own", "mail"]
    )
    plugins = subprocess.check_output(["doveconf", "-c", root / "dovecot.conf", "-f", "protocol=lda", "mail_plugins"])
    assert b"notify" in plugins
    assert existing or used in (mail / "subscriptions").read_text()
