"""Messages through mail, model and policy. The daemon and the commands all score here."""

from collections.abc import Sequence
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.mail import headers
from milter_nb.mail.addresses import domain_of
from milter_nb.mail.extract import Extract, Reader
from milter_nb.mail.features import Features
from milter_nb.mail.origin import Origin
from milter_nb.model.compiled import Model
from milter_nb.modelfile.live import Models
from milter_nb.policy import deciding, recipients
from milter_nb.policy.deciding import Decision, Score, Scores
from milter_nb.policy.verdict import Envelope, Verdict
from milter_nb.proof import request
from milter_nb.proof.prover import Prover

_prover = Prover()


class Reading(NamedTuple):
    """All of a message that its verdict depends on."""

    extract: Extract
    envelope: Envelope
    origin: Origin = Origin()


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

    def settle(self, reading: Reading, decision: Decision, seconds: float = request.SECONDS) -> Verdict:
        """The final verdict. If it depends on who the sender is, this waits for DNS. Any thread may call it."""
        if decision.if_proven is None:
            return decision.verdict
        origin, envelope = reading.origin, reading.envelope
        domain = domain_of(origin.sole_author() or "")
        asked = request.Request(origin.raw, domain, envelope.sender, envelope.client, self.settings.dns.servers)
        return decision.if_proven if _prover.proves(asked, seconds) else decision.verdict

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
