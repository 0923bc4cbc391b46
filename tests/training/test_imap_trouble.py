"""Trouble with one message or folder costs only that message or folder."""

import ssl
import subprocess

import pytest
from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from milter_nb.demo import sample
from milter_nb.sources.imap import connection, listing
from tests.support.dovecot import MASTER_PASSWORD, Dovecot
from tests.support.dovecot_settings import is_2_3
from tests.support.mail import attachment, message, multipart, newsletter
from tests.support.processes import eventually, program
from tests.support.site import HAM, SPAM

JUNK = "Rubbish"


@pytest.fixture
def site(site, ada):
    site.configure(imap={"accounts": [ada.account]})
    return site


@pytest.fixture
def fetched(monkeypatch):
    """The UIDs whose text has been asked for."""
    uids, fetch = [], IMAPClient.fetch

    def noting(client, wanted, items):
        uids.extend(wanted if "BODY.PEEK" in items[-1] else ())
        return fetch(client, wanted, items)

    monkeypatch.setattr(IMAPClient, "fetch", noting)
    return uids


def test_a_message_whose_structure_is_too_long_to_be_told_is_named_and_skipped(site, ada):
    parts = [attachment("a", b"", f'application/x; name="{n:0900}"') for n in range(1300)]
    ada.put(JUNK, sample.spam(1), message(multipart(*parts)), sample.spam(2))

    status, out, err = site.attempt("train")

    assert (status, out.startswith("learned 2,"), f"skipped UID 2 in {JUNK}" in err) == (0, True, True)
    ada.put(JUNK, SPAM)
    assert site.run("train").startswith("learned 1,")
    assert "skipped UID 2" in site.run("status")


def test_a_message_that_the_server_cannot_read_is_learned_once_it_can(site, ada):
    ada.put(JUNK, *map(sample.spam, range(5)))
    (file,) = [path for path in ada.maildir.glob(f".{JUNK}/*/*") if sample.spam(2)[:150] in path.read_bytes()]
    file.chmod(0)

    status, out, err = site.attempt("train")

    assert (status, out.startswith("learned 4,"), f"skipped UID 3 in {JUNK}" in err) == (0, True, True)
    file.chmod(0o600)
    assert site.run("train").startswith("learned 1,")


def test_a_folder_that_cannot_be_opened_or_has_a_badly_encoded_name_stops_no_other(site, ada):
    ada.put("Shut", newsletter(1))
    ada.put("RD", HAM)
    ada.put(JUNK, SPAM)
    (ada.maildir / ".RD").rename(ada.maildir / ".R&D")
    (ada.maildir / ".Shut/cur").chmod(0)
    (ada.maildir / ".Shut/new").chmod(0)
    (ada.maildir / ".Shut/tmp").chmod(0)

    status, _, err = site.attempt("train")

    assert (status, "folder Shut cannot be read" in err, site.label(SPAM)) == (1, True, "spam")
    assert site.label(HAM) == "ham" or "folder R&D" in err


def test_a_server_that_refuses_every_fetch_is_a_failure_and_nothing_is_lost(site, ada, monkeypatch):
    def refuse(*_):
        raise IMAPClientError("fetch failed: not today")

    ada.put(JUNK, SPAM)
    site.run("train")
    ada.put(JUNK, sample.spam(1))
    ada.put("INBOX", *map(sample.ham, range(60)))
    with monkeypatch.context() as patch:
        patch.setattr(IMAPClient, "fetch", refuse)
        status, _, err = site.attempt("train")

    assert (status, err.count("no message could be fetched"), "not today" in err) == (1, 2, True)
    assert "the last run failed" in site.run("status")
    assert "FAIL  learning" in site.attempt("doctor").out
    assert site.run("train").startswith("learned 61,")


def test_a_missing_junk_folder_is_reported_and_a_public_one_is_not_taken_for_it(site, start):
    server = start(Dovecot(junk=False, public=True))
    user = server.user()
    user.put("Public/Spam", SPAM)
    user.put("Public/News", HAM)
    site.configure(imap={"accounts": [user.account]})

    _, out, err = site.attempt("train")

    assert (out.startswith("learned 0,"), "found no Junk folder" in err) == (True, True)
    assert "found no Junk folder" in site.run("status")


@pytest.mark.parametrize("capabilities", [None, "IMAP4rev1 MOVE"], ids=["condstore", "plain"])
def test_changes_are_found_in_every_window_of_a_folder(site, start, monkeypatch, fetched, capabilities):
    monkeypatch.setattr(listing, "_FIRST_WINDOW", 2)
    monkeypatch.setattr(listing, "_MAX_WINDOW", 8)
    user = start(Dovecot(capabilities=capabilities)).user()
    site.configure(imap={"accounts": [user.account]})
    user.put(JUNK, *map(sample.spam, range(40)))
    site.run("train")
    fetched.clear()

    user.imap.select_folder(JUNK)
    user.imap.move([1, 17, 40], "INBOX")
    user.imap.add_flags([9], ["$NotJunk"])
    user.put(JUNK, SPAM)

    assert site.run("train").startswith("learned 1, relabelled 4,")
    assert (len(fetched), site.explain(sample.spam(16))["deliberate"]) == (5, True)


def test_no_more_is_fetched_than_can_be_kept_and_that_is_the_newest(site, ada, fetched):
    site.configure(training={"max_lessons": 60})
    ada.put(JUNK, *map(sample.spam, range(10)))
    ada.put("New", *map(sample.ham, range(50)), days_ago=20)
    ada.put("Old", *map(sample.ham, range(50, 200)), days_ago=400)

    assert "150 too old" in site.run("train")

    assert (len(fetched), site.lessons, site.label(sample.ham(0))) == (60, {"spam": 10, "ham": 50}, "ham")
    assert site.run("train") == "learned 0, relabelled 0, already known 0, skipped 0\n"


def test_watching_follows_a_renamed_junk_folder_new_users_and_new_settings(site, start):
    server = start(Dovecot(junk=False))
    ada, bob = server.user(), server.user()
    ada.put("Junk", SPAM)
    bob.put("Junk", newsletter(1))
    (site.dir / "master").write_text(MASTER_PASSWORD)
    (site.dir / "users").write_text(ada.name)
    master = ada.account | {"user": "master", "password_file": "master", "users_file": "users"}
    site.configure(imap={"accounts": [master], "poll_interval": "1h"})
    site.spawn(*site.command, "train", "--watch")
    eventually(lambda: site.label(SPAM))

    ada.imap.rename_folder("Junk", "Spam")
    (site.dir / "users").write_text(f"{ada.name}\n{bob.name}\n")
    eventually(lambda: site.label(newsletter(1)))
    for number in range(2):
        ada.put("Spam", sample.spam(number))
        eventually(lambda number=number: site.label(sample.spam(number)))

    site.configure(model={"method": "textbook"})
    eventually(lambda: site.json("status")["model"]["method"] == "textbook")


def test_nothing_stays_of_an_account_that_has_left_the_settings(site, dovecot):
    user = dovecot.user("zebedee")
    site.configure(imap={"accounts": [user.account]})
    user.put("Divorce", HAM, sample.ham(1))
    site.train_on_sample().run("train")
    site.run("forget", site.folder([HAM]))
    site.configure(imap={"accounts": []})

    site.run("forget", "--account", "zebedee")

    disk = b"".join(path.read_bytes() for path in (site.state / "store").iterdir())
    assert (b"zebedee" in disk, b"Divorce" in disk) == (False, False)


@pytest.mark.parametrize("fixed", [False, True])
def test_a_master_user_under_the_acl_plugin_is_told_the_fix(site, start, fixed):
    user = start(Dovecot(acl=True, acl_user=fixed)).user()
    user.put(JUNK, SPAM)
    (site.dir / "master").write_text(MASTER_PASSWORD)
    site.configure(
        imap={"accounts": [user.account | {"user": "master", "password_file": "master", "users": [user.name]}]}
    )

    status, _, err = site.attempt("train")

    has_rights = fixed or not is_2_3()  # Dovecot 2.4.1 gives a master user the owner's rights as it is
    assert (status, "acl_user" in err) == ((0, False) if has_rights else (1, True))


def test_a_plain_openssl_authority_is_not_held_to_strict_rules(tmp_path, monkeypatch):
    def strict_as_from_python_3_13(**options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    command = "req -x509 -newkey ed25519 -nodes -subj /CN=ca -keyout key.pem -out ca.pem"
    subprocess.run([program("openssl"), *command.split()], cwd=tmp_path, check=True, capture_output=True)
    default = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", strict_as_from_python_3_13)

    context = connection._tls(tmp_path / "ca.pem")

    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)
