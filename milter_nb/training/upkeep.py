"""Keep this host's model file usable without being asked. StoreError means that the store is out of reach."""

from contextlib import suppress
from pathlib import Path

from milter_nb.config.settings import Settings
from milter_nb.store import backup, model_file
from milter_nb.store.database import Access, Database, NoStoreError
from milter_nb.store.lessons import Counted, Lessons
from milter_nb.store.model_file import UnusableModelError
from milter_nb.store.opening import connect
from milter_nb.store.published import Mirror
from milter_nb.training.compiling import Compiler, Progress


def refresh(settings: Settings) -> None:
    """Once, for a command: what the daemon's keeper does all the time."""
    if settings.store.url:
        with suppress(NoStoreError, UnusableModelError), connect(settings, Access.INSPECT) as database:
            follow(database, Mirror(settings.state_dir))
    repair(settings)


def follow(database: Database, mirror: Mirror) -> None:
    """Copy the store's newest model, which another host may have published."""
    facts = model_file.installed(mirror.state_dir)
    if database.newest_model() not in (None, facts if isinstance(facts, str) else facts.id):
        mirror.install(database)


def repair(settings: Settings) -> None:
    """Rebuild the model if it is missing, damaged, or from other settings or another release."""
    facts = model_file.installed(settings.state_dir)
    if isinstance(facts, str) or facts.recipe != settings.recipe:
        with suppress(NoStoreError), connect(settings, Access.WRITE) as database:
            Compiler(settings).publish(database)


def restore(settings: Settings, file: Path, progress: Progress) -> Counted:
    """Replace the store with a backup, and the model with it."""
    backup.restore(settings, file)
    with connect(settings, Access.WRITE) as database:
        Compiler(settings, progress).publish(database)
        return Lessons(database).counts()
