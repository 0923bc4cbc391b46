"""Messages through mail, model and policy. The daemon and the commands all score here."""

from collections.abc import Sequence
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.mail import headers
from milter_nb.mail.extract import Extract, Reader
from milter_nb.mail.features import Features
from milter_nb.mail.headers import Origin
from milter_nb.model.compiled import Model
from milter_nb.modelfile.live import Models
from milter_nb.policy import deciding, recipients
from milter_nb.policy.deciding import Score, Scores
from milter_nb.policy.verdict import Envelope, Verdict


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
        return Reading(self.reader.extract(raw, head), envelope, headers.origin(raw, head))

    def judge(self, readings: Sequence[Reading]) -> list[Verdict]:
        """Many messages at once cost less each than one does."""
        return [
            deciding.by_content(envelope, origin, scores, self.settings, is_gtube=extract.is_gtube)
            for (extract, envelope, origin), scores in zip(readings, self._score(readings), strict=True)
        ]

    def _score(self, readings: Sequence[Reading]) -> list[Scores]:
        model = self.models.site
        if model is None:
            return [Scores(Score(0.0, 0.0), {}, untrained=self.models.trouble)] * len(readings)
        found, facts = model.assess([reading.extract for reading in readings]), model.facts
        untrained = "too few lessons" if min(facts.ham, facts.spam) < self.settings.model.min_lessons else None
        scores = []
        for index, log_odds in enumerate(found.log_odds.tolist()):
            personal = {}
            if self.settings.personal.enabled:
                personal = self._personal(model, found.features.of(index), log_odds, readings[index].envelope)
            site = Score(model.points(log_odds), log_odds)
            scores.append(Scores(site, personal, found.categories[index], facts.id, untrained))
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
