"""Beside a real SpamAssassin or Rspamd: through Postfix, into Dovecot by the shipped rule, and back to the trainer."""

import email
import json

import pytest

from milter_nb.demo import sample
from tests.support.delivery import Delivery
from tests.support.mta import Postfix
from tests.support.other_filters import REWRITING, TAGGING, Rspamd, SpamAssassin
from tests.support.processes import eventually, free_port
from tests.support.site import HAM, SPAM

MAIL = {
    "neither": HAM,
    "ours": SPAM,
    "theirs": sample.ham(9001) + f"{TAGGING}\n".encode(),
    "theirs, by Subject": sample.ham(9002) + f"{REWRITING}\n".encode(),
    "both": sample.spam(9001) + f"{TAGGING}\n".encode(),
}


@pytest.fixture(scope="module", params=[SpamAssassin, Rspamd])
def other(request):
    with request.param() as server:
        yield server


@pytest.fixture(scope="module")
def delivery():
    with Delivery(folders=["Rubbish"]) as server:
        server.install()
        yield server


@pytest.mark.parametrize("we_are_first", [False, True])
def test_either_filter_tags_in_either_order(site, start, other, delivery, ada, monkeypatch, we_are_first):
    site.configure(milter={"mode": "beside", "socket": f"inet:127.0.0.1:{free_port()}"})
    site.configure(imap={"accounts": [ada.account]})
    site.train_on_sample().serve()
    milters = [site.settings.milter.socket, other.address][:: 1 if we_are_first else -1]
    postfix = start(Postfix()).start(milters[0], extra=f"smtpd_milters = {milters[0]}, {milters[1]}\n")
    delivered, folders = {}, {}
    for name, raw in MAIL.items():
        postfix.submit(raw, "ADDR=192.0.2.1")
        delivered[name] = postfix.collect()
        folders[name] = delivery.folder_of(delivered[name])
        ada.put(folders[name], delivered[name])
    site.run("train")

    assert folders == dict.fromkeys(MAIL, "Rubbish") | {"neither": "INBOX"}
    if isinstance(other, SpamAssassin):
        assert "FLOWER" in email.message_from_bytes(delivered["theirs"])["X-Spam-Status"]
    for name in ("theirs", "theirs, by Subject"):
        stored = site.explain(delivered[name])
        assert ([vote["act"] for vote in stored["lessons"]], stored["deliberate"]) == (
            ["filed by another filter"],
            False,
        )

    def disagreements():
        rows = map(json.loads, site.run("history", "--json", "--disagreements").splitlines())
        return [(row["verdict"], row["outcome"], row["trial"]) for row in rows]

    if not we_are_first:
        expected = [(verdict, "nobody has acted on it", False) for verdict in ("spam", "ham", "ham")]
        eventually(lambda: disagreements() == expected)
    monkeypatch.setenv("MAIL_CONFIG", str(postfix.etc))
    monkeypatch.setenv("DOVECOT_FOLDER", str(delivery.dir))
    site.configure(milter={"mode": "filter"})
    ada.put("Rubbish", delivered["theirs"])
    assert f"{type(other).__name__} seems to filter this mail too" in site.attempt("doctor").out


@pytest.mark.parametrize(
    ("mark", "folder"),
    [("X-Milter-NB: model 1\n", "INBOX"), ("X-Milter-NB: not scored (released)\n", "INBOX"), ("", "Rubbish")],
    ids=["we are the only filter", "released", "our daemon is down"],
)
def test_when_rspamds_header_counts_without_our_verdict(delivery, mark, folder):
    assert delivery.folder_of(f"X-Spam: Yes\n{mark}".encode() + HAM) == folder
