from ipaddress import ip_network

import pytest

from milter_nb.config.settings import Limits, Milter, Personal, Settings, Thresholds
from milter_nb.mail.claims import Claims
from milter_nb.model.correspondents import Correspondents
from milter_nb.policy import deciding, recipients
from milter_nb.policy.deciding import Score, Scores
from milter_nb.policy.verdict import Action, Envelope, Reason, Verdict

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
        (5, {}, Action.SPAM, Reason.MODEL),
        (9.99, {"recipients": ["b@held.example"]}, Action.SPAM, Reason.MODEL),
        (10, {"recipients": ["b@held.example"]}, Action.QUARANTINE, Reason.MODEL),
        (10, {"recipients": ["b@held.example"], "was_accepted": True}, Action.QUARANTINE, Reason.MODEL),
        (14.99, {}, Action.SPAM, Reason.MODEL),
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


@pytest.mark.parametrize(
    ("recipient", "tag"),
    [
        ("<Ada+Lists@Example.ORG>", 1),
        ("sales@example.net", 1),
        ("bob@example.org", 2),
        ("bob@example.net", 5),
        ("x@old.example", 1),
        ("info+a@example.net", 3),
        ("+@example.org", 2),
    ],
)
def test_the_most_exact_thresholds_apply(recipient, tag):
    thresholds = Thresholds(recipients={"ada@example.org": Limits(1), "example.org": Limits(2), "carol": Limits(3)})
    personal = Personal(
        aliases={"sales@example.net": "ada@example.org", "@old.example": "ada@example.org", "info": "carol@example.net"}
    )

    assert recipients.limits_for(recipient, Settings(thresholds=thresholds, personal=personal)).tag == tag


@pytest.mark.parametrize(
    ("envelope", "expected"),
    [
        (Envelope(client="198.51.100.1", authenticated=True), Verdict(Action.UNSCORED, Reason.AUTHENTICATED)),
        (Envelope(client="198.51.100.200"), Verdict(Action.UNSCORED, Reason.TRUSTED_NETWORK)),
        (Envelope(client="198.51.100.1"), Verdict(Action.SPAM, Reason.BLOCKED_NETWORK, score=1000, required=5)),
        (Envelope(client="203.0.113.1"), None),
    ],
)
def test_a_login_beats_a_trusted_network_which_beats_a_blocked_one(envelope, expected):
    lists = Milter(trusted_networks=[ip_network("198.51.100.128/25")], blocked_networks=[ip_network("198.51.100.0/24")])
    assert deciding.by_envelope(envelope, Settings(milter=lists)) == expected


def test_of_recipients_with_one_fate_the_furthest_below_their_threshold_speaks():
    scores = Scores(Score(7, 1), {"ada": Score(3, -2), "bob@lax.example": Score(4, -1)}, "news", "1")

    def decide(*names):
        settings = SETTINGS._replace(personal=Personal(enabled=True))
        return deciding.by_content(Envelope(names), Claims(), False, scores, Correspondents(), settings)

    assert decide("eve") == Verdict(Action.SPAM, Reason.MODEL, "", "1", 7, 1, 5, "news")
    assert decide("eve", "ada") == Verdict(Action.HAM, Reason.MODEL, "", "1", 3, -2, 5, "news")
    assert decide("ada", "bob@lax.example") == Verdict(Action.HAM, Reason.MODEL, "", "1", 4, -1, 20, "news")


def test_a_personal_model_counts_without_thresholds_of_ones_own():
    scores, settings = Scores(Score(7, 1), {"ada": Score(3, -2)}), Settings(personal=Personal(enabled=True))
    assert deciding.by_content(Envelope(["ada"]), Claims(), False, scores, Correspondents(), settings).score == 3


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (verdict(4), ("ham", "ham", None, "model 1")),
        (verdict(12, recipients=["a@held.example"]), ("quarantine", "spam", None, "model 1")),
        (verdict(15), ("reject", "reject", None, "model 1")),
        (verdict(15, untrained="too few"), ("untrained", "untrained", None, "untrained: too few")),
        (verdict(0, is_gtube=True), ("reject", "reject", "gtube", "gtube")),
        (deciding.on_error("timed out"), ("unscored", "ham", "error", "error: timed out")),
    ],
)
def test_what_the_log_and_classify_call_a_verdict(found, words):
    assert (found.outcome, found.name, found.rule, found.basis) == words


def test_an_error_lets_mail_pass_and_an_untrained_model_names_no_category():
    scores = Scores(Score(20, 0), {}, "news", untrained="too few")
    untrained = deciding.by_content(Envelope(), Claims(), False, scores, Correspondents(), SETTINGS)

    assert (untrained.category, untrained.detail) == (None, "too few")
    assert deciding.on_error("timed out") == Verdict(Action.UNSCORED, Reason.ERROR, "timed out")


def test_a_recipient_without_a_domain_is_a_user_and_an_alias_keeps_its_own_domains_thresholds():
    assert recipients.names_for("<Ada+x>", Personal()) == ["ada+x", "ada", "ada"]
    settings = SETTINGS._replace(personal=Personal(aliases={"info": "ada@example.org"}))
    assert recipients.limits_for("info@lax.example", settings).tag == 20


def test_reaching_ten_is_another_fate():
    assert verdict(5).fate == verdict(9.9).fate < verdict(10).fate
