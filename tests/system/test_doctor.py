import re
import shlex
import subprocess
import time

import pytest

from milter_nb.store.database import Access
from milter_nb.store.opening import connect
from tests.support.delivery import Delivery
from tests.support.mail import with_verdict
from tests.support.mta import Postfix
from tests.support.processes import free_port, program
from tests.support.site import HAM, SPAM, Site


@pytest.fixture(autouse=True)
def no_dovecot_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("DOVECOT_FOLDER", str(tmp_path / "absent"))


@pytest.fixture
def postfix(start, monkeypatch):
    mta = start(Postfix())
    monkeypatch.setenv("MAIL_CONFIG", str(mta.etc))
    return mta


@pytest.fixture
def healthy(site, postfix, dovecot):
    site.configure(milter={"socket": f"inet:127.0.0.1:{free_port()}"}, imap={"accounts": [dovecot.user().account]})
    site.train_on_sample().run("train")
    site.serve()
    postfix.configure(site.settings.milter.socket, chroot=True)
    return site


def failures(site):
    status, out, _ = site.attempt("doctor")
    found = [line for line in out.splitlines() if line.startswith("FAIL")]
    assert status == bool(found)
    return "\n".join(found)


def test_a_healthy_site_passes_every_check(healthy):
    lines = [line.split()[:2] for line in healthy.run("doctor").splitlines()]
    subjects = ["settings", "permissions", "daemon", "model", "postfix", "imap", "learning"]
    assert lines == [["ok", subject] for subject in subjects]


@pytest.mark.parametrize("milters", ["inet:127.0.0.1:1", "$other, {address}"], ids=["missing", "failing closed"])
def test_the_command_that_doctor_prints_puts_postfix_right_and_leaves_other_milters_alone(healthy, postfix, milters):
    milters = milters.format(address=healthy.settings.milter.socket)
    postfix.configure("inet:127.0.0.1:2", extra=f"other = inet:127.0.0.1:1\nsmtpd_milters = {milters}\n")

    command = re.search(r"run postconf (.*) && postfix reload", failures(healthy))[1]
    subprocess.run([program("postconf"), *shlex.split(command)], check=True, capture_output=True)

    assert failures(healthy) == ""
    main = (postfix.etc / "main.cf").read_text()
    assert (f"smtpd_milters = {milters.split()[0]}" in main, "milter_default_action" in main) == (True, False)


def test_tagged_mail_that_stays_in_inbox_is_noticed_but_a_rescue_is_not(healthy, dovecot):
    user = dovecot.user(healthy.options["imap"]["accounts"][0]["user"])
    user.put("Rubbish", b"X-Spam-Flag: YES\n" + with_verdict(HAM, 7))
    healthy.run("train")
    user.move("Rubbish", "INBOX")
    healthy.run("train")
    assert failures(healthy) == ""

    user.put("INBOX", b"X-Spam-Flag: YES\n" + with_verdict(SPAM, 12), flags=())
    assert "not being filed into Junk (1 in INBOX" in failures(healthy)


def test_a_sieve_fault_fails_the_run_until_the_script_has_repaired_it(healthy, start, monkeypatch):
    server = start(Delivery())
    monkeypatch.setenv("DOVECOT_FOLDER", str(server.dir))
    server.add("local.conf", "protocol lmtp {\n  mail_plugins = quota\n}\n")
    server.install_as_released()
    assert re.search(f"sieve +lmtp has Sieve off.*run scripts/install-sieve {server.dir}", failures(healthy))

    server.install()
    assert "ok    sieve" in healthy.run("doctor")


def test_a_socket_out_of_postfixs_reach(site, postfix):
    site.serve()
    postfix.configure(site.settings.milter.socket, chroot=True)
    assert "is chrooted" in failures(site)
    postfix.configure(site.settings.milter.socket)
    assert "set milter.socket_group" in failures(site)


def test_loose_permissions_a_wrong_folder_stale_learning_and_a_stopped_daemon(healthy):
    (healthy.dir / "secret").write_text("x")
    (healthy.dir / "secret").chmod(0o644)
    (healthy.state / "store").chmod(0o755)
    account = healthy.options["imap"]["accounts"][0]
    accounts = [account | {"ham_folders": ["Nope"]}, account | {"user": "bob", "password_file": "secret"}]
    healthy.configure(imap={"accounts": accounts})
    with connect(healthy.settings, Access.WRITE) as database:
        database.set_note("succeeded", time.time() - 5 * 86400)
    healthy.stop()

    found = failures(healthy)

    fixes = (
        "chmod 600",
        "chmod go=",
        "no folder Nope",
        "check the user and the password",
        "5 days ago",
        "systemctl start",
    )
    assert [fix for fix in fixes if fix not in found] == []
    assert healthy.attempt("doctor", "--config-only").status == 0


def test_a_daemon_with_another_model(healthy, start):
    other = start(Site(milter=healthy.options["milter"])).train_on_sample()
    other.learn(spam=[SPAM])
    assert "but the newest is" in failures(other)
