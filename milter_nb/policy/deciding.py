"""The one place where a verdict is decided. The daemon, `classify` and `evaluate` all get theirs here.

The first of these that applies settles it:

1. A sender who has logged in, a trusted network, or a blocked network.
2. The GTUBE test string.
3. A blocked sender, unless it is also an allowed one and is proven.
4. The model's score against each recipient's thresholds. If that makes the
   message spam, mail that somebody is waiting for is spared.
"""

from collections.abc import Mapping
from typing import NamedTuple

from milter_nb.config.settings import Limits, Settings
from milter_nb.mail.origin import Origin
from milter_nb.model.correspondents import Correspondents
from milter_nb.policy import lists, recipients
from milter_nb.policy.trust import trust_in
from milter_nb.policy.verdict import Action, Envelope, Reason, Verdict

#: The score of mail that is spam by rule.
CERTAIN = 1000.0
# The most that an unproven correspondent scores, since many Sieve rules discard mail at 10.0.
_UNPROVEN_MOST = 9.9


class Score(NamedTuple):
    points: float
    log_odds: float


class Scores(NamedTuple):
    """What the model makes of a message."""

    site: Score
    #: By recipient, for those who have a personal model.
    personal: Mapping[str, Score]
    category: str | None = None
    model_id: str = ""
    #: Why the model may give no verdict, if it may not.
    untrained: str | None = None
    is_gtube: bool = False
    strongest: str = ""


class Decision(NamedTuple):
    verdict: Verdict
    #: The milder verdict that holds if the From domain can be proven. Only then is DNS worth asking.
    if_proven: Verdict | None = None


def by_envelope(envelope: Envelope, settings: Settings) -> Verdict | None:
    """The verdict, if the message need not be read for it."""
    if envelope.authenticated:
        return Verdict(Action.UNSCORED, Reason.AUTHENTICATED)
    if lists.is_within(envelope.client, settings.milter.trusted_networks):
        return Verdict(Action.UNSCORED, Reason.TRUSTED_NETWORK)
    if lists.is_within(envelope.client, settings.milter.blocked_networks):
        return _spam_by_rule(Reason.BLOCKED_NETWORK, envelope, settings, 0.0)
    return None


def by_content(
    envelope: Envelope, origin: Origin, scores: Scores, known: Correspondents, settings: Settings
) -> Decision:
    if scores.is_gtube:
        return Decision(_spam_by_rule(Reason.GTUBE, envelope, settings, scores.site.log_odds))
    verdict = _mildest(Reason.MODEL, envelope, scores, settings)
    if scores.untrained is not None:
        verdict = verdict._replace(
            action=Action.UNSCORED, reason=Reason.UNTRAINED, detail=scores.untrained, category=None
        )
    blocked = settings.milter.blocked_senders
    if blocked and any(lists.is_listed(sender, blocked) for sender in (envelope.sender, *origin.authors())):
        is_allowed = lists.is_listed(origin.sole_author() or "", settings.milter.allowed_senders)
        return Decision(
            _spam_by_rule(Reason.BLOCKED_SENDER, envelope, settings, scores.site.log_odds),
            _spared(verdict, Reason.ALLOWED_SENDER) if is_allowed else None,
        )
    if not verdict.is_spam:
        return Decision(verdict)
    trust = trust_in(origin, envelope, known, settings.milter)
    unproven = _spared(verdict, trust.unproven) if trust.unproven else verdict
    return Decision(unproven, _spared(verdict, trust.proven) if trust.proven and unproven.is_spam else None)


def on_error(where: str) -> Verdict:
    """When the filter fails, mail flows."""
    return Verdict(Action.UNSCORED, Reason.ERROR, where)


def _spared(verdict: Verdict, rule: Reason) -> Verdict:
    """The score comes down with the verdict, because Sieve rules read it too."""
    if verdict.action is Action.UNSCORED:
        return verdict
    score = min(verdict.score, _UNPROVEN_MOST)
    if rule in (Reason.UNPROVEN_CORRESPONDENT, Reason.UNPROVEN_ALLOWED_SENDER) and score >= verdict.required:
        return verdict._replace(action=Action.SPAM, reason=rule, score=score)
    return verdict._replace(action=Action.HAM, reason=rule, score=min(score, verdict.required - 0.1))


def _spam_by_rule(reason: Reason, envelope: Envelope, settings: Settings, log_odds: float) -> Verdict:
    return _mildest(reason, envelope, Scores(Score(CERTAIN, log_odds), {}), settings)


def _mildest(reason: Reason, envelope: Envelope, scores: Scores, settings: Settings) -> Verdict:
    """A milter gives one verdict for all of a message's recipients."""

    def verdict_for(recipient: str) -> Verdict:
        points, log_odds = scores.personal.get(recipient, scores.site)
        limits = recipients.limits_for(recipient, settings)
        action = _action(points, limits)
        if action is Action.REJECT and envelope.local:  # refusing it could only send a bounce
            action = Action.SPAM
        return Verdict(
            action, reason, "", scores.model_id, points, log_odds, limits.tag, scores.category, scores.strongest
        )

    if not (envelope.recipients and recipients.are_told_apart(settings)):
        return verdict_for("")
    verdicts = map(verdict_for, envelope.recipients)
    return min(verdicts, key=lambda verdict: (verdict.action, verdict.score - verdict.required))


def _action(points: float, limits: Limits) -> Action:
    if limits.reject is not None and points >= limits.reject:
        return Action.REJECT
    if limits.quarantine is not None and points >= limits.quarantine:
        return Action.QUARANTINE
    return Action.SPAM if points >= limits.tag else Action.HAM
