"""The state of the model and of training. It changes nothing, and imports nothing slow."""

from typing import Any

from milter_nb.config.settings import Settings
from milter_nb.store import model_file
from milter_nb.store.database import NoStoreError, StoreError, connect
from milter_nb.store.lessons import Lessons


def gather(settings: Settings) -> dict[str, Any]:
    """`problems` need someone to act; `missing` counts the lessons still needed for verdicts."""
    facts = model_file.installed(settings.state_dir)
    state: dict[str, Any] = {
        "lessons": {"spam": 0, "ham": 0},
        "model": None,
        "last_success": None,
        "problems": [],
        "left_out": {},
    }
    if not isinstance(facts, str):
        state["lessons"] = {"spam": facts.spam, "ham": facts.ham}
        state["model"] = {"id": facts.id, "method": facts.recipe.method, "built": facts.built}
    rebuild = "`milter-nb train` or `learn` rebuilds it from the store"
    try:
        with connect(settings, "read") as database, database.transaction():
            store = Lessons(database)
            state["lessons"] = store.counts()
            state["left_out"] = store.left_out()
            state["last_success"] = float(database.note("succeeded") or 0) or None
            state["problems"] += database.note("failures").splitlines()
            if isinstance(facts, str):
                state["problems"] += [f"{facts}; {rebuild}"] if any(state["lessons"].values()) else []
            elif facts.recipe != settings.recipe:
                state["problems"].append(f"the model was compiled with other settings; {rebuild}")
            elif facts.id != database.newest_model() or store.has_pending():
                state["problems"].append(f"the model lacks the newest lessons; {rebuild}")
    except NoStoreError as error:
        if model_file.site_path(settings.state_dir).exists():
            state["problems"] += [str(error), facts] if isinstance(facts, str) else [str(error)]
    except StoreError as error:
        state["problems"].append(str(error))
    state["missing"] = {side: max(0, settings.model.min_lessons - count) for side, count in state["lessons"].items()}
    state["trained"] = not isinstance(facts, str) and min(facts.spam, facts.ham) >= settings.model.min_lessons
    return state


def lack(state: dict[str, Any]) -> str:
    """What must be learned before verdicts start, in words."""
    return " and ".join(f"{count} more {side}" for side, count in state["missing"].items() if count)


def ago(seconds: float) -> str:
    unit, name = next(
        (u for u in ((86400, "days"), (3600, "hours"), (60, "minutes")) if seconds >= 2 * u[0]),
        (1, "seconds"),
    )
    return f"{max(0, seconds) / unit:.0f} {name} ago"
