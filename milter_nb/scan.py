"""Messages through mail, model and policy. The daemon and the commands all score here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from milter_nb import proof
from milter_nb.config.settings import Settings
from milter_nb.mail import headers
from milter_nb.mail.extract import Extract, Reader
from milter_nb.mail.features import Features
from milter_nb.mail.origin import Origin
from milter_nb.model.compiled import Model
from milter_nb.modelfile.live import Models
from milter_nb.policy import deciding, recipients
from milter_nb.policy.deciding import Decision, Score, Scores
from milter_nb.policy.verdict import Envelope, Verdict

if TYPE_CHECKING:
    from milter_nb.proof.prover import Claim

_PROOFS_AT_ONCE = 16  # for a command, so that it does not wait for one name server after another


class Reading(NamedTuple):
    """All of a message that its verdict depends on."""

    extract: Extract
    envelope: Envelope
    origin: Origin = Origin()


class Pending(NamedTuple):
    """A decision, and what DNS must be asked if it depends on who the sender is. It keeps none of the body."""

    decision: Decision
    claim: "Claim | None" = None

    def settle(self, seconds: float = proof.SECONDS) -> Verdict:
        """The final verdict, after waiting at most `seconds` for DNS. Any thread may call it."""
        if self.decision.if_proven and self.claim and self.claim.holds(seconds):
            return self.decision.if_proven
        return self.decision.verdict


class Scanner:
    def __init__(self, settings: Settings, models: Models) -> None:
        self.settings, self.models = settings, models
        self.reader = Reader(settings.milter.subject_tag)

    def read(self, raw: bytes, envelope: Envelope) -> Reading:
        head = headers.split(raw)
        return Reading(self.reader.extract(raw, head), envelope, Origin(raw, head))

    def read_stored(self, raw: bytes, recipients: Sequence[str]) -> Reading:
        reading = self.read(raw, Envelope(recipients))
        if self.settings.milter.blocked_senders or len(self.models.correspondents.hashes):  # or nothing asks for it
            return reading._replace(envelope=Envelope(recipients, reading.origin.return_path()))
        return reading

    def judge(self, readings: Sequence[Reading]) -> list[Decision]:
        """Many messages at once cost less each than one does. This never waits for the network."""
        return [
            deciding.by_content(envelope, origin, scores, self.models.correspondents, self.settings)
            for (_, envelope, origin), scores in zip(readings, self._score(readings), strict=True)
        ]

    def pending(self, reading: Reading, decision: Decision) -> Pending:
        if decision.if_proven is None:
            return Pending(decision)
        from milter_nb.proof.prover import claim_of  # here, since much mail needs none of its libraries

        envelope = reading.envelope
        return Pending(decision, claim_of(reading.origin, envelope.sender, envelope.client, self.settings.dns.servers))

    def verdicts(self, readings: Sequence[Reading]) -> list[Verdict]:
        """For a command, which can wait for DNS."""
        pending = list(map(self.pending, readings, self.judge(readings)))
        if not any(each.claim for each in pending):
            return [each.settle() for each in pending]
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_PROOFS_AT_ONCE) as pool:
            return list(pool.map(Pending.settle, pending))

    def _score(self, readings: Sequence[Reading]) -> list[Scores]:
        model, extracts = self.models.site, [reading.extract for reading in readings]
        if model is None:
            return [Scores(Score(0.0, 0.0), {}, untrained=self.models.trouble, is_gtube=e.is_gtube) for e in extracts]
        found, facts = model.assess(extracts), model.facts
        untrained = "too few lessons" if min(facts.ham, facts.spam) < self.settings.model.min_lessons else None
        scores, strongest = [], found.strongest()
        for index, log_odds in enumerate(found.log_odds.tolist()):
            personal = {}
            if self.settings.personal.enabled:
                personal = self._personal(model, found.features.of(index), log_odds, readings[index].envelope)
            site = Score(model.points(log_odds), log_odds)
            category, is_gtube = found.categories[index], extracts[index].is_gtube
            scores.append(Scores(site, personal, category, facts.id, untrained, is_gtube, strongest[index]))
        return scores

    def _personal(self, model: Model, features: Features, site: float, envelope: Envelope) -> dict[str, Score]:
        scores = {}
        for recipient in envelope.recipients:
            for name in dict.fromkeys(recipients.names_for(recipient, self.settings.personal)):
                if adjustment := self.models.personal(name):
                    log_odds = adjustment.apply(features, site, model.facts.tag_point)
                    scores[recipient] = Score(model.points(log_odds), log_odds)
                    break
        return scores
