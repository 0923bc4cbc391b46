"""Renaming a folder moves none of its messages."""

import pytest

from milter_nb.demo import sample
from milter_nb.sources.imap import fetching
from milter_nb.store.database import Access
from milter_nb.store.opening import connect
from milter_nb.store.votes import Selection, Votes
from tests.support.dovecot import Dovecot
from tests.support.imap_proxy import Proxy, Renumbering
from tests.support.mail import newsletter, with_verdict
from tests.support.site import HAM, SPAM

OLD, UNREAD = "Old stuff", {"flags": ()}
NOTHING = "learned 0, relabelled 0, already known 0, skipped 0\n"


@pytest.fixture(scope="module")
def server():
    """It knows Junk by the name alone, and does not make one by itself."""
    with Dovecot(junk=False) as server:
        yield server


@pytest.fixture
def ada(server):
    return server.user()


@pytest.fixture(params=[Proxy, Renumbering], ids=["same UIDVALIDITY", "new UIDVALIDITY"])
def account(request, start, server, ada):
    return ada.account | {"port": start(request.param(server)).port}


@pytest.fixture
def site(site, account):
    site.configure(imap={"accounts": [account]})
    return site


def votes(site):
    with connect(site.settings, Access.READ) as database:
        return {vote.identity: (vote.spam, vote.act) for vote in Votes(database).select(Selection())}


def trained(site):
    site.run("train")
    return votes(site)


def rename(user, old, new):
    user.imap.select_folder("INBOX")
    user.imap.rename_folder(old, new)


@pytest.mark.parametrize(("count", "trains_between"), [(3, False), (3, True), (300, False)])
def test_renaming_junk_relabels_nothing(new_site, account, ada, count, trains_between):
    site = new_site(imap={"accounts": [account]})
    ada.put("Junk", *map(sample.spam, range(count)), **UNREAD)
    before = trained(site)

    rename(ada, "Junk", OLD)
    if trains_between:
        site.run("train")
    ada.put("Junk")

    assert (trained(site), site.lessons) == (before, {"spam": count, "ham": 0})
    assert site.run("train") == NOTHING
    ada.put("Junk", SPAM)
    assert site.run("train").startswith("learned 1,")


@pytest.mark.parametrize("name", ["Junk", "Spam", "Junk/Keep"])
def test_renaming_a_ham_folder_to_junk_relabels_nothing(site, ada, name):
    ada.put("Junk")
    ada.put("Keep", HAM, with_verdict(newsletter(1), -3))
    before = trained(site)
    ada.put("Keep", sample.ham(1), with_verdict(newsletter(2), -3))

    if name == "Junk":
        ada.imap.delete_folder("Junk")
    rename(ada, "Keep", name)

    assert trained(site) == before


@pytest.mark.parametrize("seen", [False, True])
def test_mail_that_had_taught_nothing_does_not_become_ham_later(site, ada, seen):
    ada.put("Junk")
    site.run("train")
    ada.put("Junk", with_verdict(SPAM, 6), **UNREAD)
    if seen:
        site.run("train")
    ada.put("Junk", sample.spam(1), with_verdict(sample.spam(2), 12), with_verdict(sample.spam(3), -1))

    rename(ada, "Junk", OLD)
    ada.put("Junk")
    assert "skipped 4 (4 in a renamed folder)" in site.run("train")
    ada.flag(OLD, "\\Seen")
    assert trained(site) == {}
    rename(ada, OLD, "Older stuff")
    assert trained(site) == {}


def test_mail_that_was_junked_just_before_the_rename_is_not_taken_as_filed(site, ada):
    ada.put("Junk")
    ada.put("INBOX", SPAM)
    site.run("train")

    ada.move("INBOX", "Junk")
    rename(ada, "Junk", OLD)
    site.run("train")

    assert site.label(SPAM) is None


@pytest.mark.parametrize("detour", ["Old spam", "Trash/Junk"])
def test_a_detour_through_a_name_that_teaches_nothing_relabels_nothing(site, ada, detour):
    ada.put("Junk", SPAM)
    before = trained(site)

    for old, new in (("Junk", detour), (detour, OLD), (OLD, "Junk")):
        rename(ada, old, new)
        assert trained(site) == before


def test_undoing_a_deletion_in_the_renamed_folder_relabels_nothing(site, ada):
    ada.put("Junk", SPAM)
    before = trained(site)
    rename(ada, "Junk", OLD)
    site.run("train")

    for source, target in ((OLD, "Trash"), ("Trash", OLD)):
        ada.move(source, target)
        assert trained(site) == before


def test_a_run_that_is_cut_off_does_not_lose_track_of_the_rename(site, ada, monkeypatch):
    ada.put("Junk", SPAM)
    before = trained(site)
    ada.put("Junk", sample.spam(1))
    rename(ada, "Junk", OLD)

    with monkeypatch.context() as patch:
        patch.setattr(fetching, "fetch", None)
        assert site.attempt("train").status == 1

    assert trained(site) == before
    ada.move(OLD, "INBOX")
    assert site.run("train").startswith("learned 1, relabelled 1,")


@pytest.mark.parametrize(
    ("old", "new", "target", "act"),
    [
        ("Junk", OLD, "INBOX", (0, "rescued from Junk")),
        ("Junk", OLD, "Just made", (0, "rescued from Junk")),
        ("Junk", OLD, "Junk", (1, "found there")),  # unread and straight back, so perhaps not a person's doing
        ("Keep", "Spam", "Junk", (1, "moved to Junk")),
        ("Keep", "Spam", "INBOX", (0, "rescued from Junk")),
    ],
)
def test_a_later_move_out_of_the_renamed_folder_counts(site, ada, old, new, target, act):
    ada.put(old, HAM, **UNREAD)
    site.run("train")
    rename(ada, old, new)
    site.run("train")

    ada.put(target)
    ada.move(new, target)

    assert list(trained(site).values()) == [act]


def test_what_is_later_put_into_the_renamed_folder_counts(site, ada):
    ada.put("Junk", SPAM)
    site.run("train")
    rename(ada, "Junk", OLD)
    ada.put("Junk", HAM)
    site.run("train")

    ada.move("Junk", OLD)
    ada.put(OLD, newsletter(1))
    site.run("train")

    assert [site.label(raw) for raw in (SPAM, HAM, newsletter(1))] == ["spam", "ham", "ham"]


def test_a_rescue_counts_though_junk_is_deleted_right_after_it(site, ada):
    ada.put("Junk", HAM)
    site.run("train")

    ada.move("Junk", "INBOX")
    ada.imap.select_folder("INBOX")
    ada.imap.delete_folder("Junk")

    assert list(trained(site).values()) == [(0, "rescued from Junk")]


def test_new_mail_is_learned_from_folders_that_were_all_rebuilt(site, ada):
    ada.put("Junk", sample.spam(1))
    ada.put("Keep", sample.ham(1))
    site.run("train")

    for folder, messages in (("Junk", [sample.spam(1), SPAM]), ("Keep", [sample.ham(1), HAM])):
        ada.imap.delete_folder(folder)
        ada.put(folder, *messages)

    assert site.run("train") == "learned 2, relabelled 0, already known 2, skipped 0\n"


def test_the_settings_still_decide_what_a_folder_teaches(site, ada, account):
    ada.put("Junk", SPAM)
    ada.put("Offers", newsletter(1))
    site.run("train")
    ada.put("Junk", sample.spam(1))
    rename(ada, "Junk", OLD)
    site.run("train")

    site.configure(imap={"accounts": [account | {"spam_folders": [OLD, "Offers"]}]})
    site.run("train")
    assert site.lessons == {"spam": 3, "ham": 0}

    site.configure(imap={"accounts": [account | {"spam_folders": [OLD]}]})
    site.run("train")
    assert site.label(newsletter(1)) == "ham"
