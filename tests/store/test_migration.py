"""The files in format1/ were made by release 0.1.0, from the made-up mail that these tests name."""

import gzip
from pathlib import Path

import pytest

from milter_nb.demo import sample
from tests.support.mail import newsletter
from tests.support.site import HAM, SPAM, Site

LESSONS = {"spam": 33, "ham": 32}


def released(name):
    return gzip.decompress((Path(__file__).parent / "format1" / f"{name}.gz").read_bytes())


@pytest.fixture(params=["sqlite", "postgres"])
def old_site(request, start):
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        name = server.new_database()
        server.sql(released("postgresql.sql").decode(), name)
        return start(Site(store={"url": server.url(name)}))
    site = start(Site())
    (site.state / "store").mkdir(parents=True)
    (site.state / "store/lessons.db").write_bytes(released("lessons.db"))
    return site


def assert_whole(site):
    def history(raw):
        found = site.explain(raw)
        return found["label"], found["deliberate"], [(vote["account"], vote["act"]) for vote in found["lessons"]]

    assert site.lessons == LESSONS
    assert history(sample.ham(0)) == ("ham", False, [("", "given to learn among others")])
    assert history(sample.spam(100)) == ("spam", False, [("ada", "found there")])
    assert history(sample.spam(101)) == ("spam", True, [("ada", "moved to Junk")])
    assert history(sample.spam(102)) == ("spam", False, [("ada", "our verdict left standing")])
    assert history(newsletter(1)) == ("ham", True, [("ada", "rescued from Junk")])
    assert history(sample.ham(101)) == (None, False, [])
    assert (site.verdict(SPAM), site.verdict(HAM)) == ("spam", "ham")


def test_a_released_store_is_upgraded_with_every_lesson(old_site):
    assert "already known 30" in old_site.learn(spam=map(sample.spam, range(30)))
    assert_whole(old_site)
    assert old_site.json("status")["problems"] == []


def test_a_released_store_can_be_read_and_backed_up_before_it_is_upgraded(old_site, start):
    assert_whole(old_site)
    old_site.run("backup", old_site.dir / "backup")

    other = start(Site())
    other.run("restore", old_site.dir / "backup")
    assert_whole(other)


def test_a_released_backup_is_restored_whole_and_left_as_it_was(new_site):
    site = new_site()
    (site.dir / "backup").write_bytes(released("backup.db"))

    site.run("restore", site.dir / "backup")

    assert_whole(site)
    assert (site.dir / "backup").read_bytes() == released("backup.db")
