import sys

import pytest
from imapclient import IMAPClient

from milter_nb.demo import sample
from milter_nb.mail.extract import Reader
from milter_nb.sources.imap import fetching
from milter_nb.store.database import Access
from milter_nb.store.lessons import Lessons
from milter_nb.store.opening import connect
from tests.support.dovecot import MASTER_PASSWORD, PASSWORD, Dovecot
from tests.support.mail import attachment, html, message, multipart, newsletter, part, with_verdict
from tests.support.processes import eventually, free_port
from tests.support.site import HAM, SPAM

JUNK, UNREAD = "Rubbish", {"flags": ()}


@pytest.fixture
def site(new_site, ada):
    return new_site(imap={"accounts": [ada.account]})


def after_training(site, raw):
    """Its label, which a further run must leave as it is."""
    site.run("train")
    label = site.label(raw)
    assert site.run("train") == "learned 0, relabelled 0, already known 0, skipped 0\n"
    return label


def test_sorted_folders_are_learned_and_left_as_they_were(site, ada):
    ada.put(JUNK, *map(sample.spam, range(30)), **UNREAD)
    ada.put(f"{JUNK}/Old", SPAM)
    ada.put("INBOX", *map(sample.ham, range(30)))
    ada.put("Archive", HAM, **UNREAD)
    ada.put("Trash", newsletter(1))
    ada.put("Archive/Spam", newsletter(2))

    assert site.run("train") == "learned 62, relabelled 0, already known 0, skipped 0\n"
    assert (site.lessons, site.verdict(sample.spam(500))) == ({"spam": 31, "ham": 31}, "spam")
    assert ada.imap.folder_status(JUNK, "UNSEEN")[b"UNSEEN"] == 30
    assert "already known 1" in site.learn(spam=[SPAM])


@pytest.mark.parametrize("raw", [HAM, with_verdict(HAM, -3)], ids=["unscored", "passed"])
def test_mail_in_inbox_is_not_ham_until_it_is_read(site, ada, raw):
    ada.put("INBOX", raw, days_ago=9, **UNREAD)
    assert after_training(site, HAM) is None

    ada.flag("INBOX", "\\Seen")
    assert after_training(site, HAM) == "ham"


@pytest.mark.parametrize(("folder", "score", "label"), [(JUNK, 12, "spam"), ("INBOX", -3, "ham")])
def test_our_own_verdict_counts_once_it_has_settled(site, ada, folder, score, label):
    ada.put(folder, with_verdict(HAM, score), days_ago=1)
    assert after_training(site, HAM) is None

    site.configure(training={"settle_time": "23h"})
    assert after_training(site, HAM) == label


def test_mail_in_junk_against_our_verdict_counts_at_once(site, ada):
    ada.put(JUNK, with_verdict(HAM, -3))
    assert after_training(site, HAM) == "spam"


@pytest.mark.parametrize("raw", [HAM, with_verdict(HAM, 12), with_verdict(HAM, -3)], ids=["none", "yes", "no"])
def test_moves_between_junk_and_inbox_relabel_even_unread(site, ada, raw):
    ada.put("INBOX", raw, **UNREAD)
    site.run("train")

    for source, target, label in [("INBOX", JUNK, "spam"), (JUNK, "INBOX", "ham")]:
        ada.move(source, target)
        assert after_training(site, HAM) == label


def test_a_move_by_copy_and_later_deletion_relabels(site, ada):
    ada.put(JUNK, SPAM, **UNREAD)
    site.run("train")
    ada.imap.copy(ada.everything_in(JUNK), "INBOX")
    assert after_training(site, SPAM) == "spam"

    ada.flag(JUNK, "\\Deleted")
    assert after_training(site, SPAM) == "ham"


def test_trash_deletion_and_a_second_delivery_change_nothing(site, ada):
    ada.put(JUNK, SPAM, days_ago=1)
    ada.put("INBOX", HAM, days_ago=30)
    site.run("train")

    ada.move(JUNK, "Trash")
    ada.empty("INBOX")
    ada.put("INBOX", SPAM, **UNREAD)
    assert (after_training(site, SPAM), site.label(HAM)) == ("spam", "ham")
    ada.flag("INBOX", "\\Seen")
    assert after_training(site, SPAM) == "spam"


@pytest.mark.parametrize(
    ("folder", "keyword", "label"),
    [("INBOX", "$Junk", "spam"), ("INBOX", "Junk", "spam"), (JUNK, "$NotJunk", "ham"), (JUNK, "NonJunk", "ham")],
)
def test_a_keyword_overrules_the_folder(site, ada, folder, keyword, label):
    ada.put(folder, HAM)
    site.run("train")

    ada.flag(folder, keyword)
    assert after_training(site, HAM) == label


def test_a_move_overrules_an_old_keyword(site, ada):
    ada.put("INBOX", SPAM, flags=["NonJunk"])
    assert after_training(site, SPAM) is None

    ada.move("INBOX", JUNK)
    assert after_training(site, SPAM) == "spam"


def test_a_settled_verdict_never_reverses_a_person(site, ada):
    site.learn(ham=[HAM])
    ada.put(JUNK, with_verdict(HAM, 12), days_ago=9)
    assert after_training(site, HAM) == "ham"


def test_between_two_people_ham_wins_until_it_is_withdrawn(site, ada, dovecot):
    bob = dovecot.user()
    site.configure(imap={"accounts": [ada.account, bob.account]})
    ada.put(JUNK, HAM)
    bob.put("INBOX", HAM)
    assert after_training(site, HAM) == "ham"

    site.run("forget", "--account", bob.name)
    assert after_training(site, HAM) == "spam"


def test_after_a_uidvalidity_change_only_what_is_new_is_learned(site, ada):
    site.configure(imap={"accounts": [ada.account | {"ham_folders": ["Keep"]}]})
    ada.put("Keep", sample.ham(1), sample.ham(2), sample.ham(3))
    site.run("train")
    site.run("forget", site.folder([sample.ham(2)]))
    site.learn(spam=[sample.ham(3)])
    ada.imap.delete_folder("Keep")
    ada.put("Keep", HAM, sample.ham(1), sample.ham(2), sample.ham(3))

    assert site.run("train").startswith("learned 1, relabelled 0")
    assert [site.label(raw) for raw in (HAM, sample.ham(2), sample.ham(3))] == ["ham", None, "spam"]


def test_what_was_forgotten_stays_so_until_someone_corrects_it(site, ada):
    ada.put("INBOX", HAM)
    site.run("train")
    site.run("forget", "--folder", "INBOX")
    ada.imap.create_folder("Archive")
    ada.move("INBOX", "Archive")
    assert after_training(site, HAM) is None

    ada.move("Archive", JUNK)
    assert after_training(site, HAM) == "spam"


def test_any_folder_name_works_and_a_wrong_one_lists_those_there_are(site, ada):
    site.configure(imap={"accounts": [ada.account | {"spam_folders": ["Müll & Co", "Nope"], "ham_folders": ["*"]}]})
    ada.put("Müll & Co", SPAM)
    ada.put("2024", HAM)
    for folder in ("Trash", "Sent", JUNK):
        ada.put(folder, message(folder))

    status, out, err = site.attempt("train")

    assert (status, out.startswith("learned 2,"), site.label(SPAM), site.label(HAM)) == (1, True, "spam", "ham")
    assert "no folder Nope; use one of" in err
    assert "Müll & Co" in err


def test_a_folder_teaches_its_category(site, ada):
    site.configure(categories={"gazette": {"counts_as": "ham", "folders": ["News/*"]}})
    ada.put("News/Gardening", with_verdict(newsletter(1), -3))
    assert after_training(site, newsletter(1)) == "gazette"


def test_a_huge_message_teaches_what_its_file_does_though_its_attachments_are_not_fetched(site, ada, monkeypatch):
    blobs, sizes, body = [attachment(f"{name}.bin", bytes(3 << 20)) for name in "abc"], [], fetching._body
    monkeypatch.setattr(fetching, "_body", lambda reply: sizes.append(len(body(reply))) or body(reply))
    raw = message(
        multipart(blobs[0], multipart(part("Late words"), html("<p>Late words"), kind="alternative"), *blobs[1:])
    )
    ada.put(JUNK, raw)

    site.run("train")

    with connect(site.settings, Access.READ) as database:
        assert Lessons(database).extracts(Lessons(database).all()) == [Reader().extract(raw)]
    assert (site.label(raw), sum(sizes) < 1 << 20) == ("spam", True)


def test_a_dropped_connection_resumes_where_it_was(site, ada, monkeypatch):
    ada.put(JUNK, *map(sample.spam, range(120)))
    asked, fetch = [], IMAPClient.fetch

    def dropping(client, uids, items):
        asked.append(uids[0])
        if len(asked) == 2:
            client.socket().shutdown(2)
        return fetch(client, uids, items)

    monkeypatch.setattr(IMAPClient, "fetch", dropping)

    assert site.run("train").startswith("learned 120, relabelled 0, already known 0")
    assert asked == [120, 70, 70, 20]


def test_a_failing_account_stops_no_other_and_leaks_no_password(site, ada):
    (site.dir / "wrong").write_text("hunter2")
    wrong = ada.account | {"user": "bob", "password_file": "wrong"}
    site.configure(imap={"accounts": [wrong, ada.account | {"user": "carol", "port": free_port()}, ada.account]})
    ada.put(JUNK, SPAM)

    status, out, err = site.attempt("train")

    assert (status, out.startswith("learned 1,")) == (1, True)
    assert "account bob" in err
    assert "account carol" in site.run("status")
    assert "hunter2" not in err + site.run("status")


@pytest.mark.parametrize("tls", ["implicit", "starttls"])
def test_tls_is_verified(site, ada, dovecot, tls):
    account = ada.account | {"tls": tls, "port": dovecot.tls_port if tls == "implicit" else dovecot.port}
    trusting = account | {"ca_file": str(dovecot.dir / "ca.pem")}
    ada.put(JUNK, SPAM)

    for untrusted in (account, trusting | {"host": "localhost"}):
        site.configure(imap={"accounts": [untrusted]})
        assert "certificate not trusted" in site.attempt("train").err
    site.configure(imap={"accounts": [trusting]})
    assert after_training(site, SPAM) == "spam"


def test_a_master_user_with_a_systemd_credential_reads_a_list_of_users(site, ada, dovecot, monkeypatch):
    bob = dovecot.user()
    ada.put(JUNK, SPAM)
    bob.put("Archive", HAM)
    (site.dir / "master").write_text(MASTER_PASSWORD + "\r\n")
    (site.dir / "users").write_text(f"\ufeff# staff\r\n{ada.name}\r\n\r\n{bob.name} \r\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(site.dir))
    master = {"user": "master", "password_file": None, "password_credential": "master", "users_file": "users"}
    site.configure(imap={"accounts": [ada.account | master | {"ham_folders": ["Archive"]}]})

    assert after_training(site, SPAM) == "spam"
    assert site.json("explain", site.folder([HAM]))["lessons"][0]["account"] == bob.name

    (site.dir / "users").write_text("")
    assert "names nobody" in site.attempt("train").err


def test_xoauth2_with_a_token_command(site, start):
    server = start(Dovecot(oauth=True))
    user = server.user()
    user.put(JUNK, SPAM)
    command = f"{sys.executable} -c \"print('{server.issue_token(user.name)}')\""
    site.configure(imap={"accounts": [user.account | {"password_file": None, "token_command": command}]})

    eventually(lambda: site.attempt("train").status == 0)
    assert site.label(SPAM) == "spam"
    assert "method=XOAUTH2" in server.log


@pytest.mark.parametrize("extra", ["", "imap_capability = IMAP4rev1 MOVE\n"], ids=["idle", "polling"])
def test_watching_follows_corrections_across_lost_connections(site, start, extra):
    server = start(Dovecot(extra))
    user = server.user("ada")
    user.put("INBOX", newsletter(1))
    site.configure(imap={"accounts": [user.account], "poll_interval": "1h"})
    site.train_on_sample().serve()
    watcher = site.spawn(*site.command, "train", "--watch")
    eventually(lambda: site.label(newsletter(1)) == "ham")

    user.move("INBOX", JUNK)
    eventually(lambda: "X-Spam-Flag" in site.send(newsletter(1)).headers)
    server.kick()
    server.user("ada").move(JUNK, "INBOX")
    eventually(lambda: "X-Spam-Flag" not in site.send(newsletter(1)).headers)

    watcher.terminate()
    assert watcher.wait(20) == 0
    assert PASSWORD not in site.log
