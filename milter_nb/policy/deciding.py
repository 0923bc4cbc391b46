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
from milter_nb.mail import networks
from milter_nb.mail.claims import Claims
from milter_nb.model.correspondents import Correspondents
from milter_nb.policy import lists, recipients
from milter_nb.policy.trust import trust_in
from milter_nb.policy.verdict import SAFE_MOST, Action, Envelope, Evidence, Reason, Verdict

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
    is_gtube: bool = False
    evidence: Evidence = Evidence()
    #: Its sender's good mail has come from this client's network. It is worked out only if any sender is allowed.
    is_from_usual_network: bool = False


def by_envelope(envelope: Envelope, settings: Settings) -> Verdict | None:
    """The verdict, if the message need not be read for it."""
    if envelope.authenticated:
        return Verdict(Action.UNSCORED, Reason.AUTHENTICATED)
    if networks.is_within(envelope.client, settings.milter.trusted_networks):
        return Verdict(Action.UNSCORED, Reason.TRUSTED_NETWORK)
    if networks.is_within(envelope.client, settings.milter.blocked_networks):
        return _spam_by_rule(Reason.BLOCKED_NETWORK, envelope, settings, 0.0)
    return None


def by_content(
    envelope: Envelope, claims: Claims, is_proven: bool, scores: Scores, known: Correspondents, settings: Settings
) -> Verdict:
    """`is_proven` says that DKIM or SPF has vouched for the domain in From."""
    if scores.is_gtube:
        return _spam_by_rule(Reason.GTUBE, envelope, settings, scores.site.log_odds)
    verdict = _mildest(Reason.MODEL, envelope, scores, settings)
    if scores.untrained is not None:
        verdict = verdict._replace(
            action=Action.UNSCORED, reason=Reason.UNTRAINED, detail=scores.untrained, category=None
        )
    blocked = settings.milter.blocked_senders
    if blocked and any(lists.is_listed(sender, blocked) for sender in (envelope.sender, *claims.authors())):
        if is_proven and lists.is_listed(claims.sole_author() or "", settings.milter.allowed_senders):
            return _spared(verdict, Reason.ALLOWED_SENDER)
        return _spam_by_rule(Reason.BLOCKED_SENDER, envelope, settings, scores.site.log_odds)
    if not verdict.is_spam:
        return verdict
    trust = trust_in(claims, envelope, known, settings.milter, is_from_usual_network=scores.is_from_usual_network)
    rule = trust.proven if is_proven and trust.proven else trust.unproven
    return _spared(verdict, rule) if rule else verdict


def on_error(where: str) -> Verdict:
    """When the filter fails, mail flows."""
    return Verdict(Action.UNSCORED, Reason.ERROR, where)


def _spared(verdict: Verdict, rule: Reason) -> Verdict:
    """The score comes down with the verdict, because Sieve rules read it too."""
    if verdict.action is Action.UNSCORED:
        return verdict
    score = min(verdict.score, SAFE_MOST)
    if rule in (Reason.UNPROVEN_CORRESPONDENT, Reason.UNPROVEN_ALLOWED_SENDER):
        return verdict._replace(action=Action.SPAM, reason=rule, score=max(score, verdict.required))
    return verdict._replace(action=Action.HAM, reason=rule, score=min(score, verdict.required - 0.1))


def _spam_by_rule(reason: Reason, envelope: Envelope, settings: Settings, log_odds: float) -> Verdict:
    return _mildest(reason, envelope, Scores(Score(CERTAIN, log_odds), {}), settings)


def _mildest(reason: Reason, envelope: Envelope, scores: Scores, settings: Settings) -> Verdict:
    """A milter gives one verdict for all of a message's recipients."""

    def verdict_for(recipient: str) -> Verdict:
        points, log_odds = scores.personal.get(recipient, scores.site)
        limits = recipients.limits_for(recipient, settings)
        action = _action(points, limits)
        if action is Action.REJECT and envelope.was_accepted:  # refusing it could only send a bounce
            action = Action.SPAM
        return Verdict(
            action=action,
            reason=reason,
            model_id=scores.model_id,
            score=points,
            log_odds=log_odds,
            required=limits.tag,
            category=scores.category,
            evidence=scores.evidence,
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
