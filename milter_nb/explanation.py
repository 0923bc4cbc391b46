"""Why a message scores as it does, and whether it was learned."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from milter_nb.mail import headers
from milter_nb.mail.extract import Extract
from milter_nb.model import clues
from milter_nb.policy import Decision
from milter_nb.scan import Scanner
from milter_nb.store.database import NoStoreError, StoreError, connect
from milter_nb.store.lessons import Lessons, Vote
from milter_nb.training.voting import deciding


class Explanation(NamedTuple):
    decision: Decision
    #: Ready for JSON. The weights of its "parts" add up to the score.
    details: dict[str, Any]


def explain(scanner: Scanner, raw: bytes, recipients: Sequence[str], shown: int) -> Explanation:
    head = headers.split(raw)
    extract = scanner.reader.extract(raw, head)
    decision = scanner.judge([extract], [recipients])[0]
    history = _history(scanner, scanner.reader.identity(raw, head, extract.subject))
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
    # Points are log-odds plus a baseline, but for the textbook method, whose scale is a root.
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
        parts.append(part("rest", "the recipient's own lessons", decision.log_odds - site))
    return [*parts, part("rest", "this site's baseline", baseline)]


def _history(scanner: Scanner, identity: bytes) -> dict[str, Any]:
    votes = []
    try:
        with connect(scanner.settings, "read") as database:
            votes = Lessons(database).votes([identity]).get(identity, [])
    except NoStoreError:
        pass
    except StoreError as error:
        return {"learned": None, "label": None, "lessons": [], "store_problem": str(error)}
    lessons = [{"label": _label(v), "when": v.cast_at, "account": v.account, "folder": v.folder} for v in votes]
    return {"learned": bool(votes), "label": _label(deciding(votes)) if votes else None, "lessons": lessons}


def _label(vote: Vote) -> str:
    return vote.category or ("spam" if vote.spam else "ham")
