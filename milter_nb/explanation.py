"""Why a message scores as it does, and whether it was learned."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from milter_nb.mail.extract import Extract
from milter_nb.model import clues
from milter_nb.model.lesson import Lesson
from milter_nb.policy import Decision
from milter_nb.scan import Scanner
from milter_nb.store.database import Access, NoStoreError, StoreError
from milter_nb.store.lessons import Lessons
from milter_nb.store.opening import connect
from milter_nb.store.votes import Vote, Votes
from milter_nb.training.preparing import Learnable, prepare


class Explanation(NamedTuple):
    decision: Decision
    #: Ready for JSON. The weights of its "parts" add up to the score.
    details: dict[str, Any]


def explain(scanner: Scanner, raw: bytes, recipients: Sequence[str], shown: int) -> Explanation:
    extract = scanner.reader.extract(raw)
    decision = scanner.judge([extract], [recipients])[0]
    history = _history(scanner, raw)
    return Explanation(decision, {"parts": _parts(scanner, extract, decision, shown)} | history)


def _parts(scanner: Scanner, extract: Extract, decision: Decision, shown: int) -> list[dict[str, Any]]:
    def part(group: str, text: str, weight: float, where: str = "") -> dict[str, Any]:
        return {"group": group, "text": text, "where": where, "weight": weight}

    model = scanner.model
    if extract.is_gtube:
        return [part("spam", "the GTUBE test string", decision.score)]
    if model is None:
        return []
    weights = clues.clues(model, extract)
    site = float(model.assess([extract]).log_odds[0])
    # The scale of points is not a straight line, so every clue gets the same points for its log-odds.
    baseline = model.points(0)
    ratio = (model.points(site) - baseline) / site if site else 1.0
    baseline += ratio * weights.pop(clues.BASELINE)
    ranked = sorted(weights.items(), key=lambda item: -abs(item[1]))
    parts = [
        part(group, text, ratio * weight, where)
        for group, sign in (("spam", 1), ("ham", -1))
        for (where, text), weight in [item for item in ranked if sign * item[1] > 0][:shown]
    ]
    others = model.points(site) - baseline - sum(each["weight"] for each in parts)
    parts.append(part("rest", f"{len(weights) - len(parts)} weaker words and phrases", others))
    if decision.log_odds != site:
        parts.append(part("rest", "the recipient's own lessons", decision.score - model.points(site)))
    return [*parts, part("rest", "this site's baseline", baseline)]


def _history(scanner: Scanner, raw: bytes) -> dict[str, Any]:
    """What the store holds of the message, or of the one inside it."""
    history: dict[str, Any] = {"learned": False, "label": None, "deliberate": False, "doubted": False, "lessons": []}
    message = prepare(scanner.reader, raw)
    identities = message.identities if isinstance(message, Learnable) else []
    try:
        with connect(scanner.settings, Access.READ) as database, database.transaction():
            stored, votes = Lessons(database).find(identities), Votes(database).on(identities)
            doubted = [taught.identity for taught in Lessons(database).taught(identities) if taught.doubted]
    except NoStoreError:
        return history
    except StoreError as error:
        return history | {"learned": None, "store_problem": str(error)}
    identity = stored[0].identity if stored else next(iter(votes), b"")
    history["lessons"] = [
        {"label": _label(vote), "when": vote.cast_at, "account": vote.account, "folder": vote.folder, "act": vote.act}
        for vote in votes.get(identity, ())
    ]
    if stored:
        history |= {"learned": True, "label": _label(stored[0]), "deliberate": bool(stored[0].deliberate)}
        history["doubted"] = identity in doubted
    return history


def _label(labelled: Vote | Lesson) -> str:
    return labelled.category or ("spam" if labelled.spam else "ham")
