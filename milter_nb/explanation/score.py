"""Why a message scores as it does, and whether it was learned."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from milter_nb.explanation.teachers import Teacher, Teachers
from milter_nb.mail.extract import Extract
from milter_nb.mail.families import Clue, Place
from milter_nb.mail.origin import Origin
from milter_nb.model import clues
from milter_nb.model.compiled import Model
from milter_nb.model.lesson import Lesson
from milter_nb.policy.verdict import Reason, Verdict
from milter_nb.scan import Scanner
from milter_nb.store.database import Access, NoStoreError, StoreError
from milter_nb.store.lessons import Lessons
from milter_nb.store.opening import connect
from milter_nb.store.votes import Vote, Votes
from milter_nb.training.preparing import Learnable, prepare

_SHOWN = 12  # clues each way


class Share(NamedTuple):
    """Part of a score, in points."""

    group: Literal["spam", "ham", "rest"]
    text: str
    weight: float
    #: Where in the message it was read.
    where: str = ""


class ShownVote(NamedTuple):
    label: str
    when: float
    account: str
    folder: str
    act: str


class StoredAs(NamedTuple):
    """What the store holds of the message, or of the one inside it."""

    label: str | None = None
    deliberate: bool = False
    doubted: bool = False
    votes: Sequence[ShownVote] = ()
    store_problem: str | None = None


class Explanation(NamedTuple):
    verdict: Verdict
    #: They add up to the score.
    parts: list[Share]
    stored: StoredAs
    #: The points from each place in the message.
    totals: dict[str, float]
    #: The passage that decided the score, if one did. The parts are then that passage's.
    passage: str | None = None
    origin: Origin = Origin()
    teachers: Sequence[Teacher] = ()

    def as_json(self) -> dict[str, Any]:
        stored = self.stored
        return {
            "parts": [part._asdict() for part in self.parts],
            "totals": self.totals,
            "passage": self.passage,
            "origin": self.origin._asdict(),
            "weightiest_lessons": [teacher._asdict() for teacher in self.teachers],
            "learned": None if stored.store_problem else stored.label is not None,
            "label": stored.label,
            "deliberate": stored.deliberate,
            "doubted": stored.doubted,
            "lessons": [vote._asdict() for vote in stored.votes],
        } | ({"store_problem": stored.store_problem} if stored.store_problem else {})


def explain(scanner: Scanner, teachers: Teachers, raw: bytes, recipients: Sequence[str]) -> Explanation:
    reading, model = scanner.read_stored(raw, recipients), scanner.models.site
    (verdict,) = scanner.verdicts([reading])
    stored = _stored_as(scanner, raw)
    if model and verdict.model_id:
        return _by_model(model, teachers, reading.extract, verdict, stored)
    rule = "the GTUBE test string" if verdict.reason is Reason.GTUBE else verdict.rule
    return Explanation(verdict, [Share("spam", rule, verdict.score)] if rule else [], stored, {})


def _by_model(model: Model, teachers: Teachers, extract: Extract, verdict: Verdict, stored: StoredAs) -> Explanation:
    found = model.assess([extract])
    text, passage = float(found.log_odds[0]), found.passages.get(0)
    site = text + sum(verdict.evidence.origin.values())
    deciding = passage.extract if passage else extract
    weights = model.clues(deciding) | dict(verdict.evidence.origin)
    rate = verdict.evidence.rate
    baseline = model.baseline + rate * weights.pop(clues.BASELINE)
    points = {clue: rate * weights[clue] for clue in sorted(weights, key=lambda clue: -abs(weights[clue]))}
    for_spam, for_ham = _shown(points, 1), _shown(points, -1)
    parts = [
        Share("spam" if clue in for_spam else "ham", clue.text, points[clue], clue.place.name.lower())
        for clue in for_spam + for_ham
    ]
    totals = {}
    for each in (place for place in Place if place is not Place.PASSAGE):
        place, own = each.name.lower(), [clue for clue in points if clue.place is each]
        totals[place] = sum(points[clue] for clue in own)
        if weaker := [points[clue] for clue in own if points[clue] and clue not in for_spam + for_ham]:
            parts.append(Share("rest", f"{len(weaker)} weaker words and phrases", sum(weaker), place))
    if passage:
        parts.append(Share("rest", "a passage counts for less than a whole message", rate * (text - passage.log_odds)))
    if verdict.log_odds != site:
        parts.append(Share("rest", "the recipient's own lessons", model.points(verdict.log_odds) - model.points(site)))
    parts.append(Share("rest", "this site's baseline", baseline))
    if held_back := verdict.score - model.points(verdict.log_odds):
        parts.append(Share("rest", f"rule: {verdict.rule or 'too little says that it is safe to lose'}", held_back))
    passage_text = passage.extract.text.decode(errors="ignore") if passage else None
    named = teachers.of(model, deciding, verdict.evidence)
    return Explanation(verdict, parts, stored, totals, passage_text, extract.origin, named)


def _shown(points: dict[Clue, float], sign: int) -> list[Clue]:
    """The strongest on one side, and all that origin gave that side."""
    side = [clue for clue in points if sign * points[clue] > 0]
    return [clue for rank, clue in enumerate(side) if rank < _SHOWN or clue.place is Place.ORIGIN]


def _stored_as(scanner: Scanner, raw: bytes) -> StoredAs:
    message = prepare(scanner.reader, raw)
    identities = message.identities if isinstance(message, Learnable) else []
    try:
        with connect(scanner.settings, Access.READ) as database, database.transaction():
            lessons, votes = Lessons(database).find(identities), Votes(database).on(identities)
            doubted = [taught.identity for taught in Lessons(database).taught(identities) if taught.doubted]
    except NoStoreError:
        return StoredAs()
    except StoreError as error:
        return StoredAs(store_problem=str(error))
    identity = lessons[0].identity if lessons else next(iter(votes), b"")
    shown = [ShownVote(_label(v), v.cast_at, v.account, v.folder, v.act) for v in votes.get(identity, ())]
    if not lessons:
        return StoredAs(votes=shown)
    return StoredAs(_label(lessons[0]), bool(lessons[0].deliberate), identity in doubted, shown)


def _label(labelled: Vote | Lesson) -> str:
    return labelled.category or ("spam" if labelled.spam else "ham")
