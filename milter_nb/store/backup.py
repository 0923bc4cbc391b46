"""Backups. One is a SQLite file in the store's own format, whichever store it came from."""

import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from milter_nb import files
from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError
from milter_nb.store import schema, sqlite
from milter_nb.store.database import DamagedStoreError, Database, NoStoreError, connect
from milter_nb.store.lessons import Lessons
from milter_nb.store.sqlite import SQLite


def write(database: Database, path: Path) -> dict[str, int]:
    """A view of one moment, taken without holding up anything else."""
    if path.exists():
        if isinstance(database, SQLite) and path.samefile(database.path):
            raise MilterNBError(f"{path} is the store itself; name another file")
        if path.is_dir() or path.stat().st_size:
            _open(path, "it is left as it is, so name another file").close()
    with files.replacing(path, 0o600) as draft, SQLite(Path(draft.name), "create", shared=False) as target:
        _copy(database, target)
        return Lessons(target).counts()


def restore(settings: Settings, path: Path) -> None:
    """Replace everything in the store, or nothing."""
    _open(path, "name a file that `milter-nb backup` wrote").close()
    with SQLite(path, "inspect", shared=False) as source, TemporaryDirectory() as scratch:
        if source.run("PRAGMA quick_check") != [("ok",)]:
            raise MilterNBError(f"{path} is damaged; restore another backup")
        if source.version() == len(schema.MIGRATIONS):
            _replace(settings, source)
            return
        source.run("VACUUM INTO ?", [f"{scratch}/upgraded"])
        with SQLite(Path(scratch, "upgraded"), "write", shared=False) as upgraded:
            _replace(settings, upgraded)


def _open(path: Path, fix: str) -> SQLite:
    if not path.is_file():
        raise MilterNBError(f"{path} is not a file; {fix}")
    try:
        return SQLite(path, "inspect", shared=False)
    except (DamagedStoreError, NoStoreError):
        raise MilterNBError(f"{path} is not a milter-nb backup; {fix}") from None


def _replace(settings: Settings, source: Database) -> None:
    try:
        with connect(settings, "create") as target:
            _copy(source, target)
    except DamagedStoreError:
        broken = sqlite.path_in(settings.state_dir)
        for ending in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                Path(f"{broken}{ending}").rename(f"{broken}.damaged-{time.time():.0f}{ending}")
        with connect(settings, "create") as target:
            _copy(source, target)


def _copy(source: Database, target: Database) -> None:
    with target.writing(), source.transaction():
        for name, table in schema.TABLES.items():
            target.run(f"DELETE FROM {name}")
            for rows in source.stream(f"SELECT {', '.join(table.columns)} FROM {name}"):
                target.put(name, rows)
