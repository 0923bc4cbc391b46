import time

import pytest

from milter_nb.store.database import Access
from milter_nb.store.opening import connect
from tests.support.mta import Postfix
from tests.support.processes import free_port
from tests.support.site import SPAM, Site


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


def test_postfix_faults_are_named_with_their_fixes(healthy, postfix):
    address = healthy.settings.milter.socket
    postfix.configure("inet:127.0.0.1:1")
    assert f"add {address} to it" in failures(healthy)
    postfix.configure(address, extra="milter_default_action = tempfail\n")
    assert "milter_default_action=accept" in failures(healthy)
    postfix.configure(f"{{{{ {address}, default_action=accept }}}}", extra="milter_default_action = tempfail\n")
    assert failures(healthy) == ""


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
