"""An adaptive model ready to score: one lookup and one sum for each feature."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milter_nb.mail import features
from milter_nb.mail.extract import Extract
from milter_nb.mail.families import GROUPS, PLACES, Clue, Place
from milter_nb.mail.features import Features
from milter_nb.mail.origin import Finding, Source
from milter_nb.model import categories, certainty, clues, gaussian, origin, passages, scale, starter
from milter_nb.model.bayes import Counts, Floats, Indexes, evidence, evidence_by_family, fold_slots, log_priors
from milter_nb.model.correspondents import Correspondents
from milter_nb.model.recipe import Facts, Recipe
from milter_nb.model.reputation import CompiledReputation, Reputation

#: By group of features, and place.
_IN_PLACE = np.array([[family.place is place for place in PLACES] for family in GROUPS], float)


class Passage(NamedTuple):
    """Part of a message's text, with the message's own headers."""

    extract: Extract
    #: As if that were the whole message.
    log_odds: float


class Assessment(NamedTuple):
    features: Features
    log_odds: Floats
    categories: Sequence[str | None]
    #: By message, where a passage has decided the log-odds.
    passages: dict[int, Passage]
    #: By message and family, the evidence of the whole.
    by_family: Floats

    def by_place(self) -> list[list[float]]:
        """By message, the evidence from each of PLACES. Where a passage has decided, it stands for all."""
        rows: list[list[float]] = (self.by_family @ _IN_PLACE[: self.by_family.shape[1]]).tolist()
        for index in self.passages:
            rows[index] = [float(self.log_odds[index]) * (place is Place.PASSAGE) for place in PLACES]
        return rows


class Model:
    """`tables` give log-likelihood ratios by class and slot: the verdict's, then the categories'.

    They are compiled arrays, or counts where a model is used too briefly to be worth compiling.
    """

    def __init__(
        self,
        facts: Facts,
        tables: Sequence[Floats | Counts],
        reputation: Reputation | CompiledReputation,
        established: NDArray[np.uint8],
    ) -> None:
        self.facts, self.tables, self.reputation, self.established = facts, tables, reputation, established
        self.priors = [self.prior_ratios(facts.recipe, messages) for messages in facts.messages]
        self.family_weights = starter.family_weights(facts)
        #: The score of a message of which nothing is known.
        self.baseline = self.points(0)

    @staticmethod
    def features_of(extracts: Sequence[Extract]) -> Features:
        return features.rich(extracts)

    @classmethod
    def prior_ratios(cls, recipe: Recipe, messages: Sequence[float] | Floats) -> Floats:
        """Each further class's log prior less the first's."""
        priors = cls._log_priors(recipe, np.asarray(messages, float))
        return priors[1:] - float(priors[0])

    @staticmethod
    def _log_priors(recipe: Recipe, messages: Floats) -> Floats:
        """How much spam people keep says nothing about how much arrives, so only the class weights count."""
        if len(messages) > 2:
            return categories.even_priors(recipe, messages)
        return log_priors(np.array([recipe.ham_weight, recipe.spam_weight]))

    def assess(self, extracts: Sequence[Extract]) -> Assessment:
        """By what they say. A message is spam if the whole of it is, or a passage of it."""
        layouts = [features.Layout(batch) for batch in features.batches(extracts)]
        found = features.joined([layout.features() for layout in layouts])
        log_odds, by_family = self._whole(extracts, found)
        deciding = {}
        is_in_doubt = log_odds < self.facts.text_point + scale.SURE
        for index, passage in self.passages(extracts, layouts, is_in_doubt).items():
            as_whole = scale.passage_as_whole(self.facts, passage.log_odds)
            if as_whole > max(log_odds[index], self.facts.text_point):
                log_odds[index], deciding[index] = as_whole, passage
        return Assessment(found, log_odds, self._categories(found), deciding, by_family)

    def passages(
        self, extracts: Sequence[Extract], layouts: Sequence[features.Layout], wanted: NDArray[np.bool_]
    ) -> dict[int, Passage]:
        """The spammiest passage of each wanted message, if it has one that is worth scoring."""
        chosen, first = {}, 0
        for layout in layouts:
            own = wanted[first : first + layout.count]
            for index, text in passages.find(layout, own, self.spam_ratios).items() if own.any() else ():
                chosen[first + index] = extracts[first + index]._replace(text=text)
            first += layout.count
        if not chosen:
            return {}
        parts = list(chosen.values())
        log_odds, _ = self._whole(parts, features.rich(parts))
        return dict(zip(chosen, map(Passage, parts, log_odds.tolist()), strict=True))

    def weigh_origin(self, source: Source, finding: Finding, known: Correspondents) -> origin.Weights:
        return origin.weigh(source, finding, self.facts, self.reputation.of, known)

    def is_from_usual_network(self, source: Source) -> bool:
        return origin.is_from_usual_network(source, self.reputation.of)

    def is_certain(self, extract: Extract, source: Source, found: Features) -> bool:
        """Whether one message's text is so surely spam that it may score 10.0."""
        if origin.may_be_abused_service(source, self.reputation.of):
            return False
        ratios = self.spam_ratios(found.slots)
        ratios *= (ratios < 0) | certainty.are_established(self.established, found.slots)
        log_odds = evidence(found, ratios[None])[0, 0] + self.priors[0][0]
        is_past = log_odds >= self.facts.tag_point + certainty.MARGIN
        return bool(is_past) and not certainty.is_in_strange_letters(extract, self.facts.letters)

    def measured(self, extracts: Sequence[Extract]) -> Floats:
        """The Gaussian part's share of the log-odds."""
        return gaussian.log_odds(self.facts, gaussian.measures(extracts))

    def points(self, log_odds: float) -> float:
        return scale.points(log_odds - self.facts.tag_point)

    def rate(self, log_odds: float) -> float:
        """The scale of points is not a straight line, so each of a message's clues gets the same for its log-odds."""
        return (self.points(log_odds) - self.baseline) / log_odds if log_odds else 1.0

    def spam_ratios(self, slots: Indexes) -> Floats:
        """Each feature's log-likelihood ratio of spam over ham."""
        ratios: Floats = _log_ratios(self.tables[0], slots)[0]
        return ratios

    def weights_of(self, found: Features) -> Floats:
        """What each feature of one message adds to its log-odds."""
        scales = found.scales[0] * self.family_weights
        weights: Floats = self.spam_ratios(found.slots) * scales.repeat(found.sizes[0])
        return weights

    def clues_in(self, extract: Extract) -> Iterable[Clue]:
        """For each of its features, the words that it stands for."""
        return clues.of_features(extract)

    def clues(self, extract: Extract) -> dict[Clue, float]:
        """The weights add up to the log-odds of what the extract says, as a whole."""
        total = {clues.BASELINE: float(self.priors[0][0])}
        weights = self.weights_of(self.features_of([extract])).tolist()
        for clue, weight in zip(self.clues_in(extract), weights, strict=True):
            total[clue] = total.get(clue, 0.0) + weight
        if self.facts.moments:
            total[gaussian.CLUE] = float(self.measured([extract])[0])
        return total

    def _whole(self, extracts: Sequence[Extract], found: Features) -> tuple[Floats, Floats]:
        """The log-odds by message, and the evidence by message and family."""
        by_family = evidence_by_family(found, self.spam_ratios(found.slots)[None])[0] * self.family_weights
        log_odds = by_family.sum(1) + self.priors[0][0]
        return (log_odds + self.measured(extracts) if self.facts.moments else log_odds), by_family

    def _categories(self, found: Features) -> Sequence[str | None]:
        if len(self.tables) == 1:
            return [None] * len(found.sizes)
        over_ham = evidence(found, _log_ratios(self.tables[1], found.slots)) + self.priors[1][:, None]
        return categories.likeliest(self.facts.recipe, over_ham)


def _log_ratios(table: Floats | Counts, slots: Indexes) -> Floats:
    return table.log_ratios(slots) if isinstance(table, Counts) else table.take(fold_slots(slots, table.shape[1]), 1)
