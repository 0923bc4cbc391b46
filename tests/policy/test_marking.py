import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from milter_nb.config.settings import Milter
from milter_nb.mail import headers
from milter_nb.mail.families import Clue, Place
from milter_nb.policy import marking, other_filter
from milter_nb.policy.marking import Edits, Received
from milter_nb.policy.verdict import Action, Evidence, Reason, Verdict

FORGED = Received({"x-spam-flag": 2, "x-milter-nb": 1}, b" Hello")
ORIGIN = {
    Clue(Place.ORIGIN, "slight"): 0.29,
    Clue(Place.ORIGIN, "some"): 0.3,
    Clue(Place.ORIGIN, "good"): -1.0,
    Clue(Place.ORIGIN, "much"): 2.0,
    Clue(Place.PART, "no origin"): -0.5,
}


def verdict(score, **fields):
    return Verdict(Action.SPAM if score >= 5 else Action.HAM, Reason.MODEL, "", "1", score, 0, 5)._replace(**fields)


def test_spam_gets_every_header_and_loses_the_senders_own():
    spam = verdict(7.62, category="offer", evidence=Evidence((), ORIGIN))

    assert marking.edits(spam, FORGED, Milter(subject_tag="[SPAM]")) == Edits(
        remove=[("X-Spam-Flag", 2), ("X-Spam-Flag", 1), ("X-Milter-NB", 1)],
        add=[
            ("X-Spam-Status", "Yes, score=7.6 required=5.0"),
            ("X-Spam-Score", "7.6"),
            ("X-Spam-Flag", "YES"),
            ("X-Spam-Level", "*******"),
            ("X-Milter-NB-Category", "offer"),
            ("X-Milter-NB-Origin", "for spam: much, some; for ham: good"),
            ("X-Milter-NB", "model 1"),
            ("X-Auto-Response-Suppress", "OOF"),
        ],
        subject="[SPAM] Hello",
    )


@pytest.mark.parametrize(("score", "shown"), [(-0.04, "0.0"), (0.99, "1.0")])
def test_good_mail_gets_only_its_score(score, shown):
    added = [("X-Spam-Status", f"No, score={shown} required=5.0"), ("X-Spam-Score", shown), ("X-Milter-NB", "model 1")]
    assert marking.edits(verdict(score), Received({}), Milter(subject_tag="[SPAM]")) == Edits([], added)


@pytest.mark.parametrize(("required", "shown"), [(5, "4.9"), (5.26, "5.2")])
def test_no_never_stands_beside_a_score_that_looks_high_enough(required, shown):
    fields = marking.fields(verdict(required - 0.01, action=Action.HAM, required=required))
    assert dict(fields)["X-Spam-Score"] == shown


def test_what_is_held_refused_or_our_users_own():
    def edits(**fields):
        return marking.edits(verdict(12, **fields), FORGED, Milter(reject_text="No"))

    assert (edits(action=Action.QUARANTINE).quarantine, edits().quarantine) == ("milter-nb: spam score 12.0", None)
    assert edits(action=Action.REJECT) == Edits(refusal="No")
    assert edits(action=Action.UNSCORED, reason=Reason.AUTHENTICATED) == Edits()


@pytest.mark.parametrize(
    ("mode", "reason", "mark"),
    [
        ("filter", Reason.ERROR, "not scored (error)"),
        ("filter", Reason.UNTRAINED, "not scored (untrained: cause)"),
        ("trial", Reason.ERROR, "trial; not scored (error)"),
        ("beside", Reason.ERROR, "beside; not scored (error)"),
    ],
)
def test_unscored_mail_says_so_and_is_never_read_back_as_a_verdict(mode, reason, mark):
    edits = marking.edits(Verdict(Action.UNSCORED, reason, "cause"), FORGED, Milter(mode=mode))

    assert edits.add == [("X-Milter-NB", mark)]
    assert (("X-Spam-Flag", 1) in edits.remove) == (mode == "filter")
    assert marking.past_verdict(f"X-Milter-NB: {mark}\nX-Spam-Status: Yes, score=9.0\n".encode()) is None


def test_a_trial_refuses_nothing_and_only_notes_its_verdict():
    edits = marking.edits(verdict(20, action=Action.REJECT), FORGED, Milter(mode="trial", subject_tag="[SPAM]"))
    assert edits == Edits(add=[("X-Milter-NB", "trial; verdict=reject score=20.0 required=5.0; model 1")])


@pytest.mark.parametrize(
    ("subject", "tagged"),
    [(b"", "[S]"), (b" [S] Again", None), (b" caf\xe9  au lait", "[S] =?utf-8?q?caf=C3=A9_au_lait?=")],
)
def test_a_subject_is_tagged_once(subject, tagged):
    assert marking.edits(verdict(9), Received({}, subject), Milter(subject_tag="[S]")).subject == tagged


@pytest.mark.parametrize("mode", ["filter", "beside"])
def test_a_category_is_read_back(mode):
    added = marking.edits(verdict(9, category="offer"), Received({}), Milter(mode=mode)).add
    assert marking.past_verdict("".join(f"{name}: {value}\n" for name, value in added).encode()) == (True, 9, "offer")


def test_released_mail_loses_all_that_we_added_and_nothing_else():
    held = b"Subject: [S] [S] Hi\nx-spam-status: Yes,\n\tscore=9\nTo: [S] a\nX-Auto-Response-Suppress: OOF\nX-Milter-NB: m\n"
    assert marking.as_released(held, "[S]") == b"Subject: [S] Hi\nTo: [S] a\nX-Milter-NB: not scored (released)\n"


def test_why_gives_the_three_weightiest_reasons_in_points():
    assert verdict(9, evidence=Evidence([1.5, -0.1], ORIGIN, 2)).why == "much +4.0; its wording +3.0; good -2.0"
    assert verdict(0, evidence=Evidence([0.29])).why == "nothing in it is known"
    assert verdict(0, reason=Reason.REPLY).why == "reply to our mail"


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"X-Spam-Flag: YES\n\n", True),
        (b"To: a\nX-Spam-Status: Yes, score=9\n\n", True),
        (b"X-Spam: Yes\n\n", True),
        (b"X-Spamd-Result: default: True [9]\n\n", True),
        (b"X-Rspamd-Action: add header\n\n", True),
        (b"Subject: *** SPAM *** Hi\n\n", True),
        (b"Subject: Re: *** SPAM *** Hi\nX-Spam-Status: No\nX-Rspamd-Action: no action\n\n", False),
        (b"Subject: =?utf-8?q?[SPAM]_caf=C3=A9?=\n\n", True),
        (b"To: a\n\nX-Spam-Flag: YES\n", False),
    ],
)
def test_the_signs_of_another_filters_verdict(raw, expected):
    assert other_filter.says_spam(raw, headers.split(raw)) == expected


@given(st.floats(-1e4, 1e4))
@example(1)
def test_the_headers_agree_with_each_other_and_with_the_score(score):
    fields = dict(marking.fields(verdict(score)))
    answer, shown = re.fullmatch(r"(Yes|No), score=(-?\d+\.\d) required=5\.0", fields["X-Spam-Status"]).groups()

    assert (answer == "Yes") == (float(shown) >= 5) == ("X-Spam-Flag" in fields) == (score >= 5)
    assert fields.get("X-Spam-Level", "") == "*" * max(0, min(50, int(score)))
    block = "".join(f"{name}: {value}\r\n" for name, value in fields.items()).encode()
    assert marking.past_verdict(block) == (score >= 5, float(shown), None)


def test_another_filters_verdict_is_not_ours():
    assert marking.past_verdict(b"X-Spam-Status: Yes, score=9.0 required=5.0\n") is None
    assert marking.past_verdict(b"X-Milter-NB: model 1\n") is None


@pytest.mark.parametrize(
    ("score", "present", "other_says_spam", "removed", "status"),
    [
        (0, {}, False, [], "No"),
        (0, {"x-spam-status": 1}, False, [], None),
        (0, {"x-spam-flag": 1}, False, [], None),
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
    assert ("X-Auto-Response-Suppress" in added) == (score >= 5 or other_says_spam)
