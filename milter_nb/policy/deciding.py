"""The one place where a verdict is decided. The daemon, `classify` and `evaluate` all get theirs here.

The first of these that applies settles it:

1. A sender who has logged in, a trusted network, or a blocked network.
2. An allowed sender, and then a blocked one.
3. The GTUBE test string.
4. The model's score against each recipient's thresholds.
"""

from collections.abc import Mapping
from typing import NamedTuple

from milter_nb.config.settings import Limits, Settings
from milter_nb.mail.headers import Origin
from milter_nb.policy import lists, recipients
from milter_nb.policy.verdict import Action, Envelope, Reason, Verdict

#: The score of mail that is spam by rule.
CERTAIN = 1000.0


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


def by_envelope(envelope: Envelope, settings: Settings) -> Verdict | None:
    """The verdict, if the message need not be read for it."""
    if envelope.authenticated:
        return Verdict(Action.UNSCORED, Reason.AUTHENTICATED)
    if lists.is_within(envelope.client, settings.milter.trusted_networks):
        return Verdict(Action.UNSCORED, Reason.TRUSTED_NETWORK)
    if lists.is_within(envelope.client, settings.milter.blocked_networks):
        return _spam_by_rule(Reason.BLOCKED_NETWORK, envelope, settings)
    return None


def by_content(envelope: Envelope, origin: Origin, scores: Scores, settings: Settings, *, is_gtube: bool) -> Verdict:
    if lists.is_allowed(origin, settings.milter):
        return Verdict(Action.UNSCORED, Reason.ALLOWED_SENDER, log_odds=scores.site.log_odds)
    if lists.is_blocked(envelope.sender, origin, settings.milter):
        return _spam_by_rule(Reason.BLOCKED_SENDER, envelope, settings, scores.site.log_odds)
    if is_gtube:
        return _spam_by_rule(Reason.GTUBE, envelope, settings, scores.site.log_odds)
    verdict = _mildest(Reason.MODEL, envelope, scores, settings)
    if scores.untrained is not None:
        return verdict._replace(action=Action.UNSCORED, reason=Reason.UNTRAINED, detail=scores.untrained, category=None)
    return verdict


def on_error(where: str) -> Verdict:
    """When the filter fails, mail flows."""
    return Verdict(Action.UNSCORED, Reason.ERROR, where)


def _spam_by_rule(reason: Reason, envelope: Envelope, settings: Settings, log_odds: float = 0.0) -> Verdict:
    return _mildest(reason, envelope, Scores(Score(CERTAIN, log_odds), {}), settings)


def _mildest(reason: Reason, envelope: Envelope, scores: Scores, settings: Settings) -> Verdict:
    """A milter gives one verdict for all of a message's recipients."""

    def verdict_for(recipient: str) -> Verdict:
        points, log_odds = scores.personal.get(recipient, scores.site)
        limits = recipients.limits_for(recipient, settings)
        action = _action(points, limits)
        if action is Action.REJECT and envelope.local:  # refusing it could only send a bounce
            action = Action.SPAM
        return Verdict(action, reason, scores.model_id, points, log_odds, limits.tag, scores.category)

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
