"""The rules of docs/correspondents.md, for mail that the model would have refused."""

import time

import pytest

from milter_nb.config.settings import Milter, Settings, Thresholds
from milter_nb.mail import headers
from milter_nb.mail.addresses import address_key
from milter_nb.mail.claims import Claims
from milter_nb.model.correspondents import WEEK_SECONDS, Correspondents, Distrusted, Hasher, Sent
from milter_nb.policy import deciding
from milter_nb.policy.deciding import Score, Scores
from milter_nb.policy.verdict import Action, Envelope, Reason
from tests.support.mail import bounce, spam_from

HASHER, REPLY = Hasher(b"key"), "In-Reply-To: <quote@example.org>\n"
WRITTEN_TO = ["jo@client.example", "bob@example.org", "kim@branch.example", "pal@gmail.com", "forged@client.example"]
LISTS = Milter(
    allowed_senders=frozenset({"bank.example", "boss@pest.example", "scanner@example.org"}),
    blocked_senders=frozenset({"pest.example"}),
)
REFUSED = Action.REJECT, Reason.MODEL, 20


def known():
    message, domain = HASHER.message(b"quote@example.org"), HASHER.domain("example.org")
    addresses, now = [HASHER.address(address_key(address)) for address in WRITTEN_TO], time.time()
    sent = [Sent(message, address, domain, 0, int(now // WEEK_SECONDS)) for address in addresses]
    return Correspondents.of(HASHER, sent, Distrusted(addresses[-1:], []), [], now)


def decide(raw, proven=False, to="ada@elsewhere.example", score=20, tag=5, lists=LISTS, correspondents=None, **facts):
    settings = Settings(milter=lists, thresholds=Thresholds(tag, reject=15))
    claims, scores = Claims(raw, headers.split(raw)), Scores(Score(score, 0), {}, **facts)
    found = deciding.by_content(Envelope([to]), claims, proven, scores, correspondents or known(), settings)
    return found.action, found.reason, pytest.approx(found.score)


def spared(reason):
    return Action.HAM, reason, 4.9


def tagged(reason):
    return Action.SPAM, reason, 9.9


@pytest.mark.parametrize(
    ("raw", "unproven", "proven"),
    [
        (spam_from("jo@client.example", REPLY), spared(Reason.REPLY), spared(Reason.REPLY)),
        (spam_from("jo@client.example"), tagged(Reason.UNPROVEN_CORRESPONDENT), spared(Reason.CORRESPONDENT)),
        (spam_from("jo@client.example", "In-Reply-To: <a@b>\n"), tagged(Reason.UNPROVEN_CORRESPONDENT), spared(Reason.CORRESPONDENT)),
        (spam_from("news@bank.example"), tagged(Reason.UNPROVEN_ALLOWED_SENDER), spared(Reason.ALLOWED_SENDER)),
        (spam_from("forged@client.example", REPLY), REFUSED, spared(Reason.REPLY)),
        (spam_from("bob@example.org", REPLY), REFUSED, spared(Reason.REPLY)),
        (spam_from("eve@evil.example", REPLY), REFUSED, REFUSED),
        (spam_from("eve@evil.example, jo@client.example"), REFUSED, REFUSED),
        (spam_from("jo@client.example", "List-Post: <mailto:jo@client.example>\n"), REFUSED, REFUSED),
        (spam_from("boss@pest.example"), (Action.REJECT, Reason.BLOCKED_SENDER, 1000), spared(Reason.ALLOWED_SENDER)),
        (spam_from("x@pest.example"), *[(Action.REJECT, Reason.BLOCKED_SENDER, 1000)] * 2),
        (bounce("quote@example.org", "jo@client.example"), spared(Reason.BOUNCE), spared(Reason.BOUNCE)),
        (bounce("quote@example.org", "eve@evil.example"), REFUSED, REFUSED),
    ],
    ids=range(13),
)  # fmt: skip
def test_the_rule_without_proof_and_with_it(raw, unproven, proven):
    assert (decide(raw), decide(raw, proven=True)) == (unproven, proven)


def test_a_recipients_domain_is_ours_though_nobody_has_sent_from_it_unless_it_is_freemail():
    assert decide(spam_from("kim@branch.example", REPLY)) == spared(Reason.REPLY)
    assert decide(spam_from("kim@branch.example", REPLY), to="<Ada@Branch.example>") == REFUSED
    assert decide(spam_from("pal@gmail.com", REPLY), to="ada@gmail.com") == spared(Reason.REPLY)


def test_a_bounce_with_an_ordinary_envelope_sender_is_none():
    raw, scores = bounce("quote@example.org", "jo@client.example"), Scores(Score(20, 0), {})
    envelope = Envelope(sender="eve@evil.example")
    assert deciding.by_content(envelope, Claims(raw, headers.split(raw)), False, scores, known(), Settings()).is_spam


def test_the_usual_network_stands_for_proof_only_for_an_allowed_sender():
    assert decide(spam_from("scanner@example.org")) == REFUSED
    assert decide(spam_from("scanner@example.org"), is_from_usual_network=True) == spared(
        Reason.ALLOWED_AT_USUAL_NETWORK
    )
    assert decide(spam_from("eve@evil.example"), is_from_usual_network=True) == REFUSED


def test_the_list_and_the_correspondents_each_work_without_the_other():
    assert decide(spam_from("news@bank.example"), True, correspondents=Correspondents()) == spared(
        Reason.ALLOWED_SENDER
    )
    assert decide(spam_from("jo@client.example"), True, lists=Milter()) == spared(Reason.CORRESPONDENT)


def test_a_rule_never_raises_a_score_and_never_leaves_one_that_is_discarded():
    jo = spam_from("jo@client.example")
    assert decide(jo, True, score=3) == (Action.HAM, Reason.MODEL, 3)
    assert decide(jo, score=6) == (Action.SPAM, Reason.UNPROVEN_CORRESPONDENT, 6)
    assert decide(jo, True, tag=12) == (Action.HAM, Reason.CORRESPONDENT, 9.9)
    assert decide(spam_from("boss@pest.example"), True, untrained="too few")[:2] == (Action.UNSCORED, Reason.UNTRAINED)
