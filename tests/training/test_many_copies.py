"""A mail loop can leave many thousand copies of one message."""

import pytest

from milter_nb.sources.imap import listing
from milter_nb.store.database import Database
from milter_nb.training.imap import sync
from tests.support.site import HAM

JUNK, COPIES = "Rubbish", 512


@pytest.fixture
def ada(dovecot):
    ada = dovecot.user()
    ada.put("INBOX", HAM)
    while len(uids := ada.everything_in("INBOX")) < COPIES:
        ada.imap.copy(uids, "INBOX")
    return ada


@pytest.fixture
def rows_read(monkeypatch):
    """By each look-up of keys in the store. Batches and windows are small, so that there are many of them."""
    monkeypatch.setattr(sync, "_COMMITTED", 10)
    monkeypatch.setattr(sync, "_FETCHED", 10)
    monkeypatch.setattr(listing, "_FIRST_WINDOW", 20)
    monkeypatch.setattr(listing, "_MAX_WINDOW", 20)
    counts, among = [], Database.among

    def counting(*arguments):
        rows = among(*arguments)
        counts.append(len(rows))
        return rows

    monkeypatch.setattr(Database, "among", counting)
    return counts


def test_each_copy_is_read_only_a_few_times_when_imported_moved_or_deleted(new_site, ada, rows_read):
    site = new_site(imap={"accounts": [ada.account]})

    for act, label in (
        (lambda: None, "ham"),
        (lambda: ada.move("INBOX", JUNK), "spam"),
        (lambda: ada.empty(JUNK), "spam"),
    ):
        act()
        rows_read.clear()
        site.run("train")
        assert sum(rows_read) < 5 * COPIES
        assert site.label(HAM) == label


def test_deleting_one_copy_does_not_have_the_others_fetched_again(site, ada):
    site.configure(imap={"accounts": [ada.account]})
    site.run("train")

    ada.imap.delete_messages([1])

    assert site.run("train") == "learned 0, relabelled 0, already known 0, skipped 0\n"


def test_learn_counts_copies_once_and_reads_their_vote_once(new_site, rows_read):
    site = new_site()
    site.learn(spam=[HAM])
    rows_read.clear()

    assert site.learn(ham=[HAM] * 3 * COPIES).startswith(f"learned 0, relabelled 1, already known {3 * COPIES - 1},")
    assert max(rows_read) == 1
