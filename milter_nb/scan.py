"""One message through mail, model and policy. The daemon and the commands all score here."""

import json
import logging
from collections.abc import Callable, Sequence

from milter_nb import policy
from milter_nb.config.settings import Limits, Settings
from milter_nb.mail.extract import Extract, Reader
from milter_nb.model.compiled import Model
from milter_nb.model.personal import Adjustment
from milter_nb.policy import Decision
from milter_nb.store import model_file
from milter_nb.store.model_file import Contents, UnusableModelError

log = logging.getLogger(__name__)


class Scanner:
    """Scores with the model in the state folder, and follows it as it is replaced."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.reader = Reader(settings.milter.subject_tag)
        self.model: Model | None = None
        #: Why the file is not in use, if it is not.
        self.trouble = ""
        self._path = model_file.site_path(settings.state_dir)
        self._seen: tuple[int, ...] | None = None
        self._inode = 0
        self.refresh()

    def refresh(self) -> bool:
        """Take up a changed model file, and say if there was one. A bad file leaves the old model in use."""
        seen = model_file.fingerprint(self._path)
        if seen == self._seen:
            return False
        self._seen = seen
        try:
            contents = model_file.read(self._path)
            self.model = Model(model_file.facts_of(contents), model_file.arrays_of(contents))
            self.trouble, self._inode = "", seen[0]
        except UnusableModelError as error:
            self.trouble = str(error)
            if self._inode and seen[0] == self._inode:  # overwritten in place, so our mapping is spoilt too
                self.model = None
        return True

    def judge(self, extracts: Sequence[Extract], recipients: Sequence[Sequence[str]]) -> list[Decision]:
        """At most features.BATCH extracts, each with its recipients, if known."""
        if self.model is None:
            basis = policy.unscored(f"untrained: {self.trouble}")
            blank = Decision("untrained", 0.0, 0.0, self.settings.thresholds.tag, None, basis)
            return [
                self.certain("gtube", names) if extract.is_gtube else blank
                for extract, names in zip(extracts, recipients, strict=True)
            ]
        decisions = judge(self.settings, self.model, extracts, recipients, self.adjustment)
        return [
            self.certain("gtube", names)._replace(log_odds=decision.log_odds) if extract.is_gtube else decision
            for extract, names, decision in zip(extracts, recipients, decisions, strict=True)
        ]

    def certain(self, basis: str, recipients: Sequence[str]) -> Decision:
        """The decision for mail that is spam by rule."""
        return min(
            (
                Decision(policy.action(policy.CERTAIN, limits), policy.CERTAIN, 0.0, limits.tag, None, basis)
                for limits in {_limits(self.settings, name) for name in recipients or [""]}
            ),
            key=_harshness,
        )

    def adjustment(self, account: str) -> Adjustment | None:
        """Read afresh each time: that takes microseconds, and memory does not grow with the users."""
        path = model_file.personal_folder(self.settings.state_dir) / model_file.personal_name(account)
        try:
            return adjustment_of(model_file.decode(path.read_bytes()))
        except FileNotFoundError:
            return None
        except (OSError, UnusableModelError):
            log.warning("personal model %s cannot be read, so the site's is used", path.name)
            return None


def adjustment_of(contents: Contents) -> Adjustment:
    slots, ratios = model_file.arrays_of(contents)
    low, high = json.loads(contents.note)
    return Adjustment(slots, ratios, (low, high))


def judge(
    settings: Settings,
    model: Model,
    extracts: Sequence[Extract],
    recipients: Sequence[Sequence[str]],
    adjustment: Callable[[str], Adjustment | None],
) -> list[Decision]:
    """A milter gives one verdict a message, so of several recipients' the mildest wins."""
    found, facts, site = model.assess(extracts), model.facts, settings.thresholds.site
    trained = min(facts.ham, facts.spam) >= settings.model.min_lessons
    basis = f"model {facts.id}" if trained else policy.unscored("untrained: too few lessons")

    def decide(index: int, log_odds: float, limits: Limits) -> Decision:
        score = model.points(log_odds)
        if not trained:
            return Decision("untrained", score, log_odds, limits.tag, None, basis)
        return Decision(policy.action(score, limits), score, log_odds, limits.tag, found.categories[index], basis)

    def decide_for(index: int, log_odds: float, recipient: str) -> Decision:
        if settings.personal.enabled:
            names = dict.fromkeys(policy.names_for(recipient, settings.personal))
            if own := next(filter(None, map(adjustment, names)), None):
                log_odds = own.apply(found.features.part(index, index + 1), log_odds, facts.tag_point)
        return decide(index, log_odds, _limits(settings, recipient))

    return [
        min((decide_for(index, log_odds, name) for name in names), key=_harshness)
        if names and (settings.personal.enabled or settings.thresholds.recipients)
        else decide(index, log_odds, site)
        for index, (log_odds, names) in enumerate(zip(found.log_odds.tolist(), recipients, strict=True))
    ]


def _limits(settings: Settings, recipient: str) -> Limits:
    return policy.limits_for(recipient, settings.thresholds, settings.personal)


def _harshness(decision: Decision) -> tuple[int, float]:
    return decision.harshness
