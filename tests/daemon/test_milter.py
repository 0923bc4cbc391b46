import email.header
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from milter_nb.daemon import worker
from milter_nb.daemon.session import Incoming
from milter_nb.demo import sample
from milter_nb.mail.extract import GTUBE, Reader
from milter_nb.modelfile.live import LiveModels
from milter_nb.policy.verdict import Envelope
from milter_nb.scan import Scanner
from tests.support.mail import hostile, message, newsletter, text_of
from tests.support.processes import eventually, free_port, memory
from tests.support.site import HAM, SPAM, Site

FORGED = b"X-Spam-Status: No\nx-spam-STATUS: No\nX-Spam-Level: *\nX-Spam-Score: -9\nX-Milter-NB: model 0\n"
REMOVED = [
    ("X-Milter-NB", 1, ""),
    ("X-Spam-Level", 1, ""),
    ("X-Spam-Score", 1, ""),
    ("X-Spam-Status", 2, ""),
    ("X-Spam-Status", 1, ""),
]


@pytest.fixture(scope="module")
def daemon():
    lists = {
        "trusted_networks": ["198.51.100.0/24", "2001:db8::/32"],
        "blocked_networks": ["203.0.113.9"],
        "blocked_senders": ["pest@example.net"],
    }
    recipients = {"strict.example": {"reject": 10}, "held.example": {"quarantine": 10}, "lax.example": {"tag": 500}}
    with Site(milter=lists | {"reject_text": "100% spam"}, thresholds={"recipients": recipients}) as site:
        site.train_on_sample().serve()
        yield site


def removed(answer):
    return sorted(answer.changes, key=lambda change: change[0])


def test_spam_is_tagged_and_not_refused_by_default(daemon):
    answer = daemon.send(FORGED + SPAM)

    assert (answer.refusal, answer.quarantined, removed(answer)) == (None, False, REMOVED)
    assert answer.headers["X-Spam-Flag"] == "YES"
    assert answer.headers["X-Milter-NB"] == f"model {daemon.json('status')['model']['id']}"


def test_concurrent_reused_sessions_score_as_classify_does(daemon):
    messages = [make(n) for n in range(100, 300) for make in (sample.spam, sample.ham)]

    def session(share):
        with daemon.client() as client:
            return [client.send(raw).headers["X-Spam-Status"] for raw in messages[50 * share : 50 * share + 50]]

    with ThreadPoolExecutor(8) as pool:
        statuses = [status for share in pool.map(session, range(8)) for status in share]

    shown = [float(re.search(r"score=(\S+)", status)[1]) for status in statuses]
    assert shown == pytest.approx(daemon.scores(messages), abs=0.051)


def test_the_log_has_one_line_a_message_and_none_of_its_text(daemon):
    before = daemon.log
    daemon.send(SPAM)
    assert re.fullmatch(r"TEST: verdict=spam score=[\d.]+ time=[\d.]+ms \(model \w+\)\n", daemon.log[len(before) :])


def test_authenticated_mail_is_untouched_and_only_for_that_message(daemon):
    with daemon.client() as client:
        assert client.send(FORGED + SPAM, ["a@strict.example"], login="ada") == (None, {}, [], False)
        assert client.send(SPAM).headers["X-Spam-Flag"] == "YES"


@pytest.mark.parametrize("peer", ["198.51.100.7", "2001:db8::7", "::ffff:198.51.100.7"])
def test_a_trusted_network_passes_unscored(daemon, peer):
    answer = daemon.send(FORGED + SPAM, peer=peer)
    assert (answer.headers, removed(answer)) == ({"X-Milter-NB": "not scored (trusted network)"}, REMOVED)


def test_blocked_mail_is_spam(daemon):
    answers = (
        daemon.send(HAM, peer="203.0.113.9"),
        daemon.send(HAM, ["ada@example.org"], "Pest@example.net"),
        daemon.send(message("Lunch?", sender="A Pest <pest@example.net>")),
    )
    assert [answer.headers["X-Spam-Flag"] for answer in answers] == ["YES"] * 3


def test_the_mildest_of_the_recipients_verdicts_wins(daemon):
    assert daemon.send(SPAM, ["a@strict.example"]).refusal == "550 5.7.1 100%% spam"
    assert daemon.send(SPAM, ["a@strict.example", "b@held.example"]).quarantined
    assert daemon.send(SPAM, ["a@strict.example", "c@lax.example"]).headers["X-Spam-Status"].startswith("No")


def test_locally_submitted_mail_is_tagged_and_never_refused(daemon):
    postfix = daemon.send(SPAM, ["a@strict.example"], peer="127.0.0.1", port=0)
    stamped = b"Received: (from root@localhost)\n" + SPAM
    sendmail = daemon.send(stamped, ["a@strict.example"], peer="127.0.0.1")

    assert postfix.headers["X-Spam-Flag"] == sendmail.headers["X-Spam-Flag"] == "YES"
    assert daemon.send(stamped, ["a@strict.example"]).refusal


def test_fetched_mail_is_never_refused_but_a_test_message_over_loopback_is(daemon):
    fetched = b"Delivered-To: a@isp.example\nReceived: from pop.isp.example by home with POP3 (fetchmail-6.4.37)\n"

    assert daemon.send(fetched + SPAM, ["a@strict.example"], peer="::1").headers["X-Spam-Flag"] == "YES"
    assert daemon.send(SPAM, ["a@strict.example"], peer="127.0.0.1").refusal


@pytest.mark.parametrize("name", hostile(""))
def test_an_extreme_message_is_scored_in_bounded_memory(daemon, name):
    make = hostile(text_of(SPAM) * 3 + text_of(sample.spam(1)))[name]

    assert daemon.send(make()).headers["X-Spam-Flag"] == "YES"
    assert memory(daemon.workers()[0], "VmHWM") < 400


def test_an_untrained_daemon_strips_forgeries_gives_no_verdict_and_takes_up_a_model(site):
    site.serve()
    answer = site.send(FORGED + SPAM)
    assert (list(answer.headers), removed(answer)) == (["X-Milter-NB"], REMOVED)
    assert "score=1000.0" in site.send(message(GTUBE.decode())).headers["X-Spam-Status"]

    site.train_on_sample()
    assert "X-Spam-Flag" not in site.send(newsletter(1)).headers
    site.learn(spam=[newsletter(1)])
    assert site.send(newsletter(1)).headers["X-Spam-Flag"] == "YES"


def test_a_subject_is_tagged_once_whatever_its_bytes(site):
    site.configure(milter={"subject_tag": "[Junk?]"})
    site.train_on_sample().serve()

    def subjects(line):
        return [value for _, _, value in site.send(line + b"\n" + text_of(SPAM).encode()).changes]

    assert subjects("Subject: Prize é\n".encode()) == ["[Junk?] Prize é"]
    assert subjects(b"Subject: [Junk?] Prize\n") == site.send(HAM).changes == []
    assert subjects(b"To: a\n") == ["[Junk?]"]
    (latin,) = subjects("Subject: Prize été à\n".encode("latin-1"))
    assert str(email.header.make_header(email.header.decode_header(latin))) == "[Junk?] Prize été à"


def test_a_failing_scan_lets_the_message_through_and_logs_no_mail(site):
    fault = (
        f"from {Reader.__module__} import Reader; from milter_nb.cli.main import run; "
        "Reader.extract = lambda self, raw, *_: float(raw); run()"
    )
    site.train_on_sample().command[:1] = [site.command[0].with_name("python"), "-c", fault]
    site.serve()

    answer = site.send(FORGED + SPAM)

    assert (answer.refusal, answer.headers, removed(answer)) == (None, {"X-Milter-NB": "not scored (error)"}, REMOVED)
    assert "verdict=unscored" in site.log
    assert "ValueError at" in site.log
    assert "example" not in site.log


def test_metrics_are_summed_over_the_workers(site):
    port = free_port()
    site.configure(milter={"workers": 2}, metrics={"listen": port})
    site.train_on_sample().learn(ham=[sample.spam(1)])
    site.serve()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(site.send, [SPAM] * 30 + [HAM] * 10))

    def page():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
            return reply.read().decode()

    values = dict(line.rsplit(" ", 1) for line in eventually(page).splitlines() if not line.startswith("#"))
    assert values['milter_nb_messages_total{verdict="spam"}'] == "30.0"
    assert values["milter_nb_scan_seconds_count"] == "40.0"
    assert (values["milter_nb_errors_total"], values["milter_nb_corrections_total"]) == ("0.0", "1.0")
    assert 0 < float(values["milter_nb_model_age_seconds"]) < 600


def test_a_second_daemon_does_not_take_the_socket(daemon):
    assert "something already listens" in daemon.execute("serve", timeout=30).stderr
    assert daemon.settings.milter.socket.host in daemon.log
    assert (daemon.dir / "sock").stat().st_mode & 0o777 == 0o660
    assert daemon.send(HAM).headers


def test_a_message_that_cannot_be_judged_takes_none_of_its_batch_along(trained):
    class Failing(Scanner):
        def judge(self, readings):
            assert all(reading.extract.subject != b"Poison" for reading in readings)
            return super().judge(readings)

    jobs = [worker._Job(Incoming(_pieces=[raw]), Envelope()) for raw in (SPAM, b"Subject: Poison\n\n", HAM)]

    worker._scan(Failing(trained.settings, LiveModels(trained.state).current), jobs)

    assert [job.decision.settle().outcome for job in jobs] == ["spam", "unscored", "ham"]
