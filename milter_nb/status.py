"""The state of the model and of training. It changes nothing, and imports nothing slow."""

from dataclasses import dataclass, field
from typing import Any

from milter_nb import files
from milter_nb.config.settings import Settings
from milter_nb.model.recipe import Facts
from milter_nb.modelfile import folder
from milter_nb.store import runs
from milter_nb.store.database import Access, Database, NoStoreError, StoreError
from milter_nb.store.lessons import Counted, Lessons
from milter_nb.store.opening import connect

_REBUILD = "`milter-nb train` or `learn` rebuilds it from the store"


@dataclass
class Status:
    #: By class, the lessons that verdicts need.
    needed: dict[str, int]
    model: Facts | None = None
    #: Doubted ones included.
    lessons: Counted = field(default_factory=Counted)
    doubted: dict[str, int] = field(default_factory=dict)
    #: The addresses that our users have written to.
    correspondents: int = 0
    last_success: float | None = None
    last_run_failed: bool = False
    #: Somebody has to act on these.
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def trained(self) -> bool:
        return (
            self.model is not None and self.model.spam >= self.needed["spam"] and self.model.ham >= self.needed["ham"]
        )

    @property
    def missing(self) -> dict[str, int]:
        """The lessons that are still needed for verdicts."""
        return {side: max(0, self.needed[side] - count) for side, count in self.lessons._asdict().items()}

    @property
    def missing_in_words(self) -> str:
        return " and ".join(f"{count} more {side}" for side, count in self.missing.items() if count)

    @property
    def starter_shares(self) -> dict[str, float] | None:
        """How much of what the model knows of each class is the starter's."""
        if self.model is None or not self.model.recipe.starter:
            return None
        ham, spam = self.model.starter_shares
        return {"spam": spam, "ham": ham}

    def as_json(self) -> dict[str, Any]:
        model = self.model and {"id": self.model.id, "method": self.model.recipe.method, "built": self.model.built}
        return {
            "lessons": self.lessons._asdict(),
            "doubted": sum(self.doubted.values()),
            "left_out": self.doubted,
            "correspondents": self.correspondents,
            "model": model,
            "starter": self.starter_shares,
            "trained": self.trained,
            "missing": self.missing,
            "last_success": self.last_success,
            "last_run_failed": self.last_run_failed,
            "problems": self.problems,
            "warnings": self.warnings,
        }


def gather(settings: Settings) -> Status:
    facts, trouble = folder.installed(settings.state_dir)
    status, model_problems = Status(settings.lessons_needed), []
    if facts is None:
        model_problems.append(trouble)
    else:
        status.model, status.lessons = facts, Counted(spam=facts.spam, ham=facts.ham)
    try:
        with connect(settings, Access.READ) as database, database.transaction():
            _add_store(status, database, settings)
        if status.lessons.total:
            status.problems += [f"{problem}; {_REBUILD}" for problem in model_problems]
    except NoStoreError as error:
        if folder.site_path(settings.state_dir).exists():
            status.problems += [str(error), *model_problems]
    except StoreError as error:
        status.problems.append(str(error))
    if files.is_disk_full(settings.state_dir):  # which is then the cause of a model that is missing or behind
        status.problems = [problem for problem in status.problems if not problem.endswith(_REBUILD)]
        status.problems.append(f"the disk of {settings.state_dir} is full; free some space, and run `milter-nb learn`")
    return status


def _add_store(status: Status, database: Database, settings: Settings) -> None:
    store, last = Lessons(database), runs.last(database)
    status.lessons, status.doubted = store.counts(), store.doubted_by_account()
    status.correspondents = database.count_correspondents()
    status.last_success, status.last_run_failed = last.succeeded, bool(last.failures)
    status.problems += last.failures
    status.warnings += last.warnings
    if status.model and status.model.recipe != settings.recipe:
        status.problems.append(f"the model was compiled with other settings; {_REBUILD}")
    elif status.model and (status.model.id != database.newest_model() or store.has_pending()):
        status.problems.append(f"the model lacks the newest lessons; {_REBUILD}")


def ago(seconds: float) -> str:
    for unit, name in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:.0f} {name} ago"
    return f"{max(0, seconds):.0f} seconds ago"
