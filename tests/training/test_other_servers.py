"""Servers that word their replies otherwise than Dovecot."""

import pytest

from milter_nb.demo import sample
from tests.support.imap_proxy import Cyrus, Gmail, Stalwart, WithoutKeywords
from tests.support.site import HAM, SPAM

JUNK = "Rubbish"


@pytest.fixture
def ada_behind(site, dovecot, start):
    def make(proxy):
        ada = dovecot.user()
        site.configure(imap={"accounts": [ada.account | {"port": start(proxy(dovecot)).port}]})
        return ada

    return make


def test_stalwart_trains_when_a_search_for_changes_finds_nothing(site, ada_behind):
    ada = ada_behind(Stalwart)
    ada.put(JUNK, SPAM, HAM)
    site.run("train")

    ada.imap.move(ada.everything_in(JUNK)[1:], "INBOX")

    assert site.run("train").startswith("learned 0, relabelled 1,")
    assert (site.label(SPAM), site.label(HAM)) == ("spam", "ham")


def test_stalwart_shows_the_very_next_change(site, ada_behind):
    ada = ada_behind(Stalwart)
    ada.put("INBOX", HAM, flags=())
    ada.everything_in("INBOX")
    site.run("train")

    ada.flag("INBOX", "\\Seen")

    assert site.run("train").startswith("learned 1,")


@pytest.mark.parametrize(("folder", "keyword", "label"), [("INBOX", "$Junk", "spam"), (JUNK, "NonJunk", "ham")])
def test_a_keyword_counts_though_stalwart_does_not_list_it(site, ada_behind, folder, keyword, label):
    ada = ada_behind(Stalwart)
    ada.put(folder, HAM)
    site.run("train")

    ada.flag(folder, keyword)
    site.run("train")

    assert site.label(HAM) == label


def test_a_server_without_keywords_is_not_asked_for_them(site, ada_behind):
    ada_behind(WithoutKeywords).put(JUNK, *map(sample.spam, range(3)))
    assert site.run("train").startswith("learned 3,")


@pytest.mark.parametrize(("archived", "label"), [(True, "ham"), (False, None)])
def test_gmails_archive_is_no_deletion(site, ada_behind, archived, label):
    ada = ada_behind(Gmail)
    ada.put("Everything", SPAM)
    site.run("train")
    ada.put("INBOX", HAM)
    site.run("train")

    ada.move("INBOX", "Everything" if archived else "Trash")
    site.run("train")

    assert (site.label(HAM), site.label(SPAM)) == (label, None)


def test_cyruss_public_folders_are_not_learned(site, ada_behind):
    ada = ada_behind(Cyrus)
    ada.put("INBOX/Work", HAM)
    ada.put("announcements", SPAM)
    site.run("train")
    assert (site.label(HAM), site.label(SPAM)) == ("ham", None)
