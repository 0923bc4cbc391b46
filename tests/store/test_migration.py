"""The files in format1/ and format2/ were made by releases 0.1.0 and 0.2.0, from the made-up mail that these tests name."""

import gzip
import json
from pathlib import Path

import pytest

from milter_nb.demo import sample
from milter_nb.mail.addresses import sender_key
from milter_nb.mail.extract import Reader
from milter_nb.store.database import Access
from milter_nb.store.distrust import Complaints
from milter_nb.store.lessons import Lessons
from milter_nb.store.opening import connect
from milter_nb.store.tables import TABLES
from milter_nb.store.votes import Votes
from tests.support.mail import newsletter, received, spam_from
from tests.support.processes import eventually
from tests.support.site import HAM, SPAM, Site

LESSONS = {"spam": 33, "ham": 32}


@pytest.fixture(params=["format1", "format2"])
def released(request):
    return lambda name: gzip.decompress((Path(__file__).parent / request.param / f"{name}.gz").read_bytes())


@pytest.fixture(params=["sqlite", "postgres"])
def old_site(request, start, released):
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        name = server.new_database()
        server.sql(released("postgresql.sql").decode(), name)
        return start(Site(store={"url": server.url(name)}))
    site = start(Site())
    (site.state / "store").mkdir(parents=True)
    (site.state / "store/lessons.db").write_bytes(released("lessons.db"))
    return site


def extracts(site):
    with connect(site.settings, Access.READ) as database:
        return Lessons(database).extracts(Lessons(database).all())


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
    with connect(site.settings, Access.READ) as database:
        lessons = Lessons(database).all()
        votes = Votes(database).on([lesson.identity for lesson in lessons])
    for lesson, extract in zip(lessons, extracts(site), strict=True):
        assert {vote.sender for vote in votes[lesson.identity]} == {sender_key(extract.sender)} != {0}
        assert extract.origin.author.encode() in extract.sender
        assert extract.origin.author
    assert Reader().extract(sample.spam(7)) in extracts(site)
    assert (site.verdict(SPAM), site.verdict(HAM)) == ("spam", "ham")


def test_a_released_store_is_upgraded_with_every_lesson(old_site):
    assert "already known 30" in old_site.learn(spam=map(sample.spam, range(30)))
    assert_whole(old_site)
    assert old_site.json("status")["problems"] == []
    with connect(old_site.settings, Access.READ) as database:
        assert all(set(database.columns(name)) == set(table.columns) for name, table in TABLES.items())


@pytest.mark.parametrize("released", ["format2"], indirect=True)
def test_an_upgrade_compiles_the_personal_models_again(old_site):
    old_site.configure(personal={"enabled": True})
    old_site.learn()
    assert len(list((old_site.state / "model/personal").iterdir())) == 1


def test_a_released_store_can_be_read_and_backed_up_before_it_is_upgraded(old_site, start):
    assert_whole(old_site)
    old_site.run("backup", old_site.dir / "backup")

    other = start(Site())
    other.run("restore", old_site.dir / "backup")
    assert_whole(other)


def test_a_released_backup_is_restored_whole_and_left_as_it_was(new_site, released):
    site = new_site()
    (site.dir / "backup").write_bytes(released("backup.db"))

    site.run("restore", site.dir / "backup")

    assert_whole(site)
    assert (site.dir / "backup").read_bytes() == released("backup.db")


@pytest.mark.parametrize("released", ["format2"], indirect=True)
def test_old_lessons_gain_their_origin_from_the_mailbox_and_correspondents_stay(old_site, dovecot):
    ada = dovecot.user()
    ada.put("INBOX", received(sample.ham(100), "198.51.100.7", "mail.example.net"))
    with connect(old_site.settings, Access.WRITE) as database, database.writing():
        validity = ada.imap.folder_status("INBOX", "UIDVALIDITY")[b"UIDVALIDITY"]
        for table in ("folders", "copies"):  # so that this is the mailbox that the release saw
            database.run(f"UPDATE {table} SET validity = ? WHERE folder = 'INBOX'", [validity])
    old_site.configure(imap={"accounts": [ada.account | {"name": "ada"}]})

    assert old_site.run("train").startswith("learned 0, relabelled 0, already known 0")
    old_site.learn(spam=[received(sample.spam(100), "203.0.113.9")])

    assert sorted(filter(None, (each.origin.client for each in extracts(old_site)))) == ["198.51.100.7", "203.0.113.9"]
    assert old_site.verdict(spam_from("jo@client.example", "In-Reply-To: <quote@example.org>\n")) == "ham"


@pytest.mark.parametrize("released", ["format2"], indirect=True)
def test_a_released_history_is_read_and_added_to(site, released):
    (site.state / "history").mkdir(parents=True)
    (site.state / "history/history.db").write_bytes(released("history.db"))
    site.configure(history={"keep": "36500d"})
    site.serve()
    site.send(HAM)

    eventually(lambda: site.run("history", "--json").count("\n") == 3)
    verdicts = [json.loads(line)["verdict"] for line in site.run("history", "--json").splitlines()]
    assert verdicts == ["spam", "ham", "untrained"]


def test_what_users_had_junked_still_ends_trust_but_our_own_verdicts_do_not(old_site):
    old_site.learn()
    with connect(old_site.settings, Access.READ) as database:
        complaints = Complaints(database).all()
        acts = Votes(database).on([each.identity for each in complaints])
    found = {vote.act for own in acts.values() for vote in own}
    assert {"moved to Junk", "found there"} <= found
    assert "our verdict left standing" not in found
    assert all(each.proven and each.sender for each in complaints)
