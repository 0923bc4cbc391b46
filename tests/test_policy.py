import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.config.settings import Limits, Milter, Personal, Settings, Thresholds
from milter_nb.mail.claims import Claims
from milter_nb.model.correspondents import Correspondents
from milter_nb.policy import deciding, marking, recipients
from milter_nb.policy.deciding import Score, Scores
from milter_nb.policy.verdict import Action, Envelope, Reason

SETTINGS = Settings(
    milter=Milter(blocked_senders=frozenset({"pest.example"})),
    thresholds=Thresholds(reject=15, recipients={"lax.example": Limits(20), "held.example": Limits(5, 10)}),
)


def verdict(score, settings=SETTINGS, untrained=None, is_gtube=False, **envelope):
    scores = Scores(Score(score, 0), {}, model_id="1", untrained=untrained, is_gtube=is_gtube)
    return deciding.by_content(Envelope(**envelope), Claims(), False, scores, Correspondents(), settings)


@pytest.mark.parametrize(
    ("score", "facts", "action", "reason"),
    [
        (4.9, {}, Action.HAM, Reason.MODEL),
        (15, {}, Action.REJECT, Reason.MODEL),
        (15, {"was_accepted": True}, Action.SPAM, Reason.MODEL),
        (15, {"recipients": ["a@example.org", "b@held.example"]}, Action.QUARANTINE, Reason.MODEL),
        (15, {"recipients": ["a@example.org", "b@lax.example"]}, Action.HAM, Reason.MODEL),
        (15, {"untrained": "too few lessons"}, Action.UNSCORED, Reason.UNTRAINED),
        (-9, {"untrained": "too few lessons", "is_gtube": True}, Action.REJECT, Reason.GTUBE),
        (-9, {"sender": "x@pest.example"}, Action.REJECT, Reason.BLOCKED_SENDER),
    ],
)
def test_what_settles_a_verdict(score, facts, action, reason):
    found = verdict(score, **facts)
    assert (found.action, found.reason) == (action, reason)


@given(st.floats(-1e4, 1e4))
def test_the_headers_agree_with_each_other_and_with_the_score(score):
    fields = dict(marking.fields(verdict(score, Settings())))
    answer, shown = re.fullmatch(r"(Yes|No), score=(-?\d+\.\d) required=5\.0", fields["X-Spam-Status"]).groups()

    assert (answer == "Yes") == (float(shown) >= 5) == ("X-Spam-Flag" in fields) == (score >= 5)
    assert fields.get("X-Spam-Level", "") == "*" * max(0, min(50, int(score)))
    block = "".join(f"{name}: {value}\r\n" for name, value in fields.items()).encode()
    assert marking.past_verdict(block) == (score >= 5, float(shown), None)


def test_another_filters_verdict_is_not_ours():
    assert marking.past_verdict(b"X-Spam-Status: Yes, score=9.0 required=5.0\n") is None


@pytest.mark.parametrize(
    ("recipient", "tag"),
    [("<Ada+Lists@Example.ORG>", 1), ("sales@example.net", 1), ("bob@example.org", 2), ("bob@example.net", 5)],
)
def test_the_most_exact_thresholds_apply(recipient, tag):
    thresholds = Thresholds(recipients={"ada@example.org": Limits(1), "example.org": Limits(2)})
    personal = Personal(aliases={"sales@example.net": "ada@example.org"})

    assert recipients.limits_for(recipient, Settings(thresholds=thresholds, personal=personal)).tag == tag


@pytest.mark.parametrize(
    ("score", "present", "other_says_spam", "removed", "status"),
    [
        (0, {}, False, [], "No"),
        (0, {"x-spam-status": 1}, False, [], None),
        (0, {}, True, [], None),
        (0, {"x-spam-flag": 1, "x-milter-nb": 1}, True, ["X-Milter-NB"], None),
        (9, {"x-spam-status": 1}, False, ["X-Spam-Status"], "Yes"),
        (9, {"x-spam-status": 1, "x-spam-flag": 1}, True, [], None),
        (9, {}, True, [], "Yes"),
    ],
)
def test_beside_another_filter_the_headers_give_the_harsher_verdict(score, present, other_says_spam, removed, status):
    edits = marking.edits(verdict(score), marking.Received(present, b"", other_says_spam), Milter(mode="beside"))
    added = dict(edits.add)

    assert [name for name, _ in edits.remove] == removed
    assert (added.get("X-Spam-Status", "").partition(",")[0] or None) == status
    theirs = b"X-Spam-Status: Yes, score=30.0 required=5.0\n"
    assert marking.past_verdict(f"X-Milter-NB: {added['X-Milter-NB']}\n".encode() + theirs) == (score >= 5, score, None)
