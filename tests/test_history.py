import json
import re
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from milter_nb.demo import sample
from milter_nb.mail.extract import GTUBE
from milter_nb.store import history
from tests.support.mail import message, newsletter, text_of
from tests.support.processes import eventually
from tests.support.site import HAM, SPAM, Site

TRAP = "<script>alert(1)</script>\x1b[2J Große Prämie \u202eabc"
CROWD = [f"member{number}@crowd.example" for number in range(400)]
OTHER_SPAM, OTHER_HAM = (
    b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9.0 required=5.0\n",
    b"X-Spam-Status: No, score=-1.0\n",
)


def found(site, *argv):
    return [json.loads(line) for line in site.attempt("history", "--json", *argv).out.splitlines()]


def recorded(site, count):
    return eventually(lambda: len(rows := found(site)) == count and rows)


@pytest.fixture(scope="module")
def busy():
    with Site(thresholds={"reject": 500}) as site:
        site.train_on_sample().serve()
        site.send(HAM, ["Ada@example.org", *CROWD, "bob+shop@example.net"], "list@mail.lists.example")
        site.send(message(text_of(SPAM) * 2, TRAP, "Win <win@deals.example>"), ["ada\u202e@example.org"])
        site.send(message(GTUBE.decode()))
        site.send(HAM, ["x@far.example"], "ada@example.org", "ada")
        recorded(site, 3)
        yield site


@pytest.mark.parametrize(
    ("argv", "verdicts"),
    [
        (["--since", "1d"], ["ham", "spam", "reject"]),
        (["--until", "1h"], []),
        (["--from", "WIN@deals.example"], ["spam"]),
        (["--from", "lists.example"], ["ham"]),
        (["--from", "in@deals.example"], []),
        (["--to", "bob@example.net"], ["ham"]),
        (["--from", "ists.example"], []),
        (["--from", "*.lists.example"], ["ham"]),
        (["--to", "bob+shop@example.net"], ["ham"]),
        (["--to", "bob+other@example.net"], []),
        (["--to", "bo@example.net"], []),
        (["--subject", "PRÄMIE grosse"], ["spam"]),
        (["--subject", "prämie kleine"], []),
        (["--to", "%' OR 1 --"], []),
        (["--verdict", "reject", "--queue-id", "TEST"], ["reject"]),
    ],
)
def test_a_verdict_is_found(busy, argv, verdicts):
    assert [row["verdict"] for row in found(busy, *argv)] == verdicts


def test_it_keeps_the_score_and_the_reason_but_no_body_and_only_spams_subject(busy):
    ham, spam, refused = found(busy)
    disk = b"".join(path.read_bytes() for path in (busy.state / "history").iterdir())

    assert ham["score"] == pytest.approx(busy.scores([HAM])[0], abs=1e-3)
    assert (ham["subject"], refused["why"]) == (None, "gtube")
    assert re.fullmatch(r"its wording \+\d+\.\d(; its \w[\w ]+ [+-]\d+\.\d){0,2}", spam["why"])
    assert not any(line.encode() in disk for line in text_of(SPAM).splitlines())
    assert history.path_in(busy.state).stat().st_mode & 0o777 == 0o600


def test_the_summary_the_list_and_the_page_keep_mail_as_text(busy):
    assert busy.run("history").splitlines()[1].split()[1:] == ["1", "1", "0", "1", "0", "0"]
    assert "\x1b" not in busy.run("history", "--verdict", "spam")

    busy.run("history", "--html", busy.dir / "page.html")

    page = (busy.dir / "page.html").read_text()
    assert ("<script" in page, "&lt;script&gt;" in page, "Refused" in page) == (False, True, True)
    assert "\u202e" not in page
    assert (busy.dir / "page.html").stat().st_mode & 0o777 == 0o600


def test_an_address_that_is_not_text_is_an_error(busy):
    status, _, err = busy.attempt("history", "--from", "\udcff@example.org")
    assert (status, "not valid UTF-8" in err) == (2, True)


def test_doctors_test_messages_are_left_out(busy):
    assert "calls the GTUBE test message spam" in busy.attempt("doctor").out
    time.sleep(0.7)
    assert len(found(busy)) == 3


def test_each_failure_is_logged_and_a_removed_file_is_made_again(site):
    site.serve()
    site.send(HAM)
    recorded(site, 1)
    for failure in (1, 2):
        history.path_in(site.state).write_bytes(b"damaged" * 1000)
        site.send(HAM)
        eventually(lambda failure=failure: site.log.count("the history cannot be written") == failure)
        shutil.rmtree(site.state / "history")
        recorded(site, 1)


def test_the_page_opens_with_what_users_corrected(site, ada):
    site.configure(imap={"accounts": [ada.account]})
    site.train_on_sample().serve()

    def deliver(folder, *messages):
        for raw in messages:
            added = "".join(f"{name}: {value}\n" for name, value in site.send(raw).headers.items())
            ada.put(folder, added.encode() + raw)

    deliver("Rubbish", sample.spam(500))
    deliver("INBOX", sample.ham(500), sample.ham(501))
    site.run("train")
    ada.imap.create_folder("Kept")
    ada.move("Rubbish", "Kept")
    ada.move("INBOX", "Rubbish")
    deliver("Rubbish", *map(sample.spam, range(600, 606)))
    deliver("INBOX", *map(sample.ham, range(600, 609)))
    site.run("train")
    recorded(site, 18)

    assert "6 of 8 spam were caught (75.0%), and 1 of 10 good messages" in site.run("history")
    site.run("history", "--html", site.dir / "page.html")
    assert re.findall(r"<b [^>]*>(.*?)</b>", (site.dir / "page.html").read_text()) == ["75.0%", "10.00%", "44%"]


def test_a_locked_file_delays_no_mail_and_loses_no_verdict(site):
    site.serve()
    site.send(HAM)
    recorded(site, 1)
    with closing(sqlite3.connect(history.path_in(site.state))) as lock:
        lock.execute("BEGIN IMMEDIATE")
        for _ in range(3):
            assert site.send(HAM, timeout=2).headers
            time.sleep(0.4)
    assert recorded(site, 4)[-1]["score"] is None


def test_stopping_writes_what_is_waiting_and_old_verdicts_are_removed(site):
    site.serve()
    site.send(HAM)
    site.stop()
    assert len(found(site)) == 1

    site.configure(history={"keep": "0"})
    site.serve()
    site.configure(history={"keep": "30d"})
    eventually(lambda: found(site) == [])


def test_it_can_be_switched_off(site):
    site.configure(history={"enabled": False})
    site.serve()
    site.send(HAM)
    site.stop()
    assert "there is no history" in site.attempt("history").err


def test_a_trial_changes_nothing_and_shows_whom_the_users_proved_right(site, dovecot):
    ada = dovecot.user()
    site.configure(
        milter={"mode": "trial", "subject_tag": "[S]"}, thresholds={"reject": 6}, imap={"accounts": [ada.account]}
    )
    site.train_on_sample().serve()

    def deliver(folder, raw, **options):
        answer = site.send(raw)
        assert (answer.refusal, list(answer.headers), answer.changes) == (None, ["X-Milter-NB"], [])
        ada.put(folder, f"X-Milter-NB: {answer.headers['X-Milter-NB']}\n".encode() + raw, **options)
        return answer.headers["X-Milter-NB"]

    assert "verdict=reject score=" in deliver("INBOX", OTHER_HAM + SPAM)
    deliver("Rubbish", b"X-Spam: Yes\n" + HAM)
    site.run("train")
    ada.imap.select_folder("Rubbish")
    ada.imap.move([1], "Trash")
    ada.move("INBOX", "Rubbish")
    deliver("Rubbish", OTHER_SPAM + sample.spam(500))
    deliver("INBOX", OTHER_HAM + newsletter(1))
    deliver("Rubbish", OTHER_HAM + sample.spam(501))  # junked before the trainer saw it in INBOX
    deliver("Rubbish", sample.spam(502).replace(b"Subject: ", b"Subject: *** SPAM *** "))
    site.run("train")
    recorded(site, 6)

    assert site.explain(sample.spam(500))["lessons"][0]["act"] == "filed by another filter"
    outcomes = [(row["other_filter"], row["outcome"]) for row in found(site, "--disagreements")]
    assert outcomes == [
        ("ham", "milter-nb was right"),
        ("spam", "nobody has acted on it"),
        ("ham", "milter-nb was right"),
    ]
    assert "disagreed on 3 of 6" in site.run("history")
    site.run("history", "--html", site.dir / "page.html")
    assert "milter-nb was right" in (site.dir / "page.html").read_text()
