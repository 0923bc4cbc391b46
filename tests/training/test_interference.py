"""`restore` and `forget` while something else is learning."""

import os
import sqlite3
from contextlib import closing

import pytest

from milter_nb.demo import sample
from milter_nb.sources.imap import fetching
from milter_nb.store.database import Database
from milter_nb.training import local
from milter_nb.training.compiling import Compiler
from milter_nb.training.imap import sync, trainer
from tests.support.postgres import PgBouncer
from tests.support.processes import eventually
from tests.support.site import HAM, SPAM, Site

JUNK = "Rubbish"


@pytest.fixture
def ada(dovecot):
    ada = dovecot.user()
    ada.put(JUNK, *map(sample.spam, range(100, 130)))
    return ada


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer"])
def site(request, start):
    """It has a backup of 5 lessons of each class."""
    options = {}
    if request.param != "sqlite":
        server = request.getfixturevalue("postgres")
        front = server if request.param == "postgres" else start(PgBouncer(server))
        options["store"] = {"url": front.url(server.new_database())}
    site = start(Site(**options)).train_on_sample(5)
    site.run("backup", site.dir / "backup")
    return site


@pytest.fixture
def before_call(monkeypatch):
    """Has something happen just before a function's nth call. Batches are of 10 messages."""
    for module, name in ((sync, "_FETCHED"), (sync, "_COMMITTED"), (local, "_BATCH")):
        monkeypatch.setattr(module, name, 10)

    def arrange(owner, name, nth, event):
        function, calls = getattr(owner, name), []

        def interrupted(*arguments):
            calls.append(arguments)
            if len(calls) == nth:
                event()
            return function(*arguments)

        monkeypatch.setattr(owner, name, interrupted)

    return arrange


def restore(site):
    site.execute("restore", site.dir / "backup", check=True)


@pytest.mark.parametrize("moment", [(fetching, "fetch", 2), (Compiler, "publish", 1)], ids=["midway", "at the end"])
def test_a_restore_during_train_loses_no_lesson(site, ada, dovecot, before_call, moment):
    bob = dovecot.user()
    bob.put("INBOX", HAM)
    site.configure(imap={"accounts": [ada.account, bob.account], "connections": 1})
    before_call(*moment, lambda: restore(site))

    assert site.run("train").startswith("learned 31,")
    assert site.lessons == {"spam": 35, "ham": 6}


def test_a_restore_during_learn_loses_no_lesson(site, before_call):
    before_call(Database, "writing", 2, lambda: restore(site))

    assert site.learn(spam=map(sample.spam, range(100, 130))).startswith("learned 30,")
    assert site.lessons == {"spam": 35, "ham": 5}


def test_learn_fails_if_a_restore_took_back_what_came_from_standard_input(site, before_call, monkeypatch):
    output, intake = os.pipe()
    os.write(intake, SPAM)
    os.close(intake)
    before_call(Compiler, "publish", 1, lambda: restore(site))

    with open(output) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        status, _, err = site.attempt("learn", "--spam", "-")

    assert (status, "restored from a backup meanwhile; run this again" in err) == (1, True)


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_train_follows_a_restore_that_moves_a_damaged_store_aside(site, ada, before_call):
    site.configure(imap={"accounts": [ada.account]})
    store = site.state / "store/lessons.db"
    with closing(sqlite3.connect(store)) as connection:  # a table that `train` can do without
        ((page, size),) = connection.execute(
            "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'sent'"
        )
    with store.open("r+b") as stream:
        stream.seek((page - 1) * size)
        stream.write(bytes(size))
    before_call(fetching, "fetch", 2, lambda: restore(site))

    site.run("train")

    assert any(store.parent.glob("*damaged*"))
    assert site.lessons == {"spam": 35, "ham": 5}


def test_the_watcher_learns_again_what_a_restore_took_back(site, ada):
    site.configure(imap={"accounts": [ada.account], "poll_interval": "1h"})
    site.spawn(*site.command, "train", "--watch")
    eventually(lambda: site.lessons["spam"] == 35)

    restore(site)

    eventually(lambda: "the store was restored" in site.log and site.lessons["spam"] == 35)
    assert "cannot publish" not in site.log


def test_what_is_forgotten_during_train_stays_forgotten_and_the_rest_is_learned(site, ada, before_call):
    site.configure(imap={"accounts": [ada.account]})
    learned_and_not_yet = site.folder([sample.spam(129), sample.spam(100)])
    before_call(fetching, "fetch", 2, lambda: site.execute("forget", learned_and_not_yet, check=True))

    site.run("train")

    assert (site.lessons["spam"], site.label(sample.spam(129)), site.label(sample.spam(100))) == (33, None, None)


@pytest.mark.parametrize("moment", [(trainer, "sync", 1), (fetching, "fetch", 2)], ids=["before", "midway"])
def test_train_does_not_bring_back_an_account_that_is_erased_meanwhile(site, ada, before_call, moment):
    def erase():
        site.configure(imap={"accounts": []})
        site.execute("forget", "--account", ada.name, check=True)

    site.configure(imap={"accounts": [ada.account]})
    before_call(*moment, erase)

    status, _, err = site.attempt("train")

    assert (status, "an account was erased" in err, site.lessons) == (1, True, {"spam": 5, "ham": 5})
    site.run("backup", site.dir / "backup")
    assert ada.name.encode() not in (site.dir / "backup").read_bytes()
