import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from milter_nb.store.database import Access, StoreError
from milter_nb.store.opening import connect
from tests.support.mail import newsletter
from tests.support.site import HAM, SPAM, Site

PROBES = [SPAM, HAM, newsletter(99)]


def test_a_backup_is_a_way_back_from_a_bad_run(new_site):
    site = new_site().train_on_sample()
    before, file = site.scores(PROBES), site.dir / "backup"
    site.run("backup", file)
    site.learn(spam=[HAM, *map(newsletter, range(9))])

    assert site.run("restore", file) == "restored 60 spam and 60 ham\n"
    assert site.scores(PROBES) == before
    assert file.stat().st_mode & 0o777 == 0o600
    assert [path.name for path in site.dir.glob("*backup*")] == ["backup"]


def test_a_site_moves_to_postgresql_and_back_with_the_same_scores(start, postgres):
    personal = {"enabled": True}
    first, last = start(Site(personal=personal)).train_on_sample(1100), start(Site(personal=personal))
    middle = start(Site(personal=personal, store={"url": postgres.url(postgres.new_database())}))
    first.learn("--account", "ada", spam=[newsletter(1)])

    for source, target in ((first, middle), (middle, last)):
        source.run("backup", source.dir / "backup")
        target.run("restore", source.dir / "backup")
        assert target.scores(PROBES, "--recipient=ada") == first.scores(PROBES, "--recipient=ada")


def test_neither_command_destroys_what_is_not_a_backup(site):
    site.train_on_sample()
    config = site.config.read_bytes()

    for command in ("backup", "restore"):
        assert "is not a milter-nb backup" in site.attempt(command, site.config).err
    assert "is the store itself" in site.attempt("backup", site.state / "store/lessons.db").err
    assert (site.config.read_bytes(), site.lessons["spam"]) == (config, 60)


@pytest.mark.parametrize(
    "damage", [lambda data: b"garbage" * 1000, lambda data: data[:20_000] + bytes(len(data) - 20_000)]
)
def test_a_damaged_store_is_named_leaves_the_model_working_and_can_be_restored(site, damage):
    site.train_on_sample().run("backup", site.dir / "backup")
    store = site.state / "store/lessons.db"
    store.write_bytes(damage(store.read_bytes()))

    assert "is damaged; run `milter-nb restore" in site.run("status")
    assert "is damaged" in site.attempt("learn", "--spam", site.folder([SPAM])).err
    assert site.verdict(SPAM) == "spam"
    site.run("restore", site.dir / "backup")
    assert site.json("status")["problems"] == []


def test_a_store_from_a_newer_release_is_refused_untouched(site):
    site.train_on_sample().run("backup", site.dir / "backup")
    store = site.state / "store/lessons.db"
    with closing(sqlite3.connect(store)) as connection:
        connection.execute("PRAGMA user_version = 999")
    before = store.read_bytes()

    for argv in (["learn", "--spam", site.folder([SPAM])], ["restore", site.dir / "backup"], ["evaluate"]):
        assert "from a newer release" in site.attempt(*argv).err
    assert store.read_bytes() == before


def test_a_lost_store_is_reported_and_an_empty_one_does_not_replace_the_model(site):
    shutil.rmtree(site.train_on_sample().state / "store")

    assert "there is no store" in site.run("status")
    site.run("learn")
    assert site.verdict(SPAM) == "spam"


def test_backup_replaces_only_an_earlier_backup(site, start):
    site.train_on_sample()
    with closing(sqlite3.connect(site.dir / "theirs.db")) as connection:
        connection.executescript("CREATE TABLE lessons (title); PRAGMA user_version = 1")
    os.mkfifo(site.dir / "pipe")
    other_store = start(Site()).train_on_sample().state / "store/lessons.db"
    before = (site.dir / "theirs.db").read_bytes()

    for path in (site.dir / "theirs.db", site.dir / "pipe", other_store, site.dir):
        assert "it is left as it is" in site.attempt("backup", path).err
    assert "is not a milter-nb backup" in site.attempt("restore", site.dir / "theirs.db").err

    assert ((site.dir / "theirs.db").read_bytes(), (site.dir / "pipe").is_fifo()) == (before, True)
    assert site.run("backup", site.dir / "backup") == site.run("backup", site.dir / "backup")


def test_commands_that_read_try_new_settings_and_change_nothing(new_site):
    site = new_site().train_on_sample()
    scores, status, model = site.scores(PROBES), site.json("status"), site.model.read_bytes()

    site.configure(model={"alpha": 3}, training={"max_lessons": 10}, personal={"enabled": True})
    assert site.scores(PROBES, "--recipient=ada") != scores
    site.explain(SPAM)
    site.run("evaluate")

    site.configure(model={"alpha": None}, personal={"enabled": False})
    assert (site.json("status"), site.model.read_bytes()) == (status, model)
    with connect(site.settings, Access.READ) as database, pytest.raises(StoreError, match=r"read.?only"):
        database.run("DELETE FROM lessons")
