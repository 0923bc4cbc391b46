"""Backups. One is a SQLite file in the store's own format, whichever store it came from."""

import time
from contextlib import suppress
from pathlib import Path

from milter_nb import files
from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError
from milter_nb.store import snapshot, sqlite
from milter_nb.store.database import Access, DamagedStoreError, Database
from milter_nb.store.lessons import Counted, Lessons
from milter_nb.store.opening import checked, connect
from milter_nb.store.sqlite import SQLite
from milter_nb.store.tables import TABLES

# Every format has these, under the same keys.
_LASTING_TABLES = ("lessons", "extracts", "votes", "models", "notes")
_SQLITE_MAGIC = b"SQLite format 3\0"
_JOURNAL_BYTE, _WRITE_AHEAD = 18, 2  # in the file's header


def write(settings: Settings, path: Path) -> Counted:
    """A view of one moment, taken without holding up anything else. Only an earlier backup is ever replaced."""
    path = path.resolve()  # so that a link goes on pointing at the backup
    store = sqlite.path_in(settings.state_dir).resolve()
    if path.parent == store.parent and path.name.startswith(store.stem + "."):
        raise MilterNBError(f"{path} is the store itself; name another file")
    if path.exists() and not (path.is_file() and path.stat().st_size == 0):
        _check_is_backup(path, "it is left as it is, so name another file", may_be_store=False)
    with (
        connect(settings, Access.READ) as source,
        files.replacing(path, 0o600) as draft,
        checked(SQLite.at(Path(draft.name), Access.CREATE, shared=False), Access.CREATE) as target,
    ):
        snapshot.copy(source, target)
        return Lessons(target).counts()


def restore(settings: Settings, path: Path) -> None:
    """Replace everything in the store, or nothing."""
    _check_is_backup(path, "name a file that `milter-nb backup` wrote", may_be_store=True)
    with SQLite.at(path, Access.INSPECT, shared=False) as file:
        if file.run("PRAGMA quick_check") != [("ok",)]:
            raise MilterNBError(f"{path} is damaged; restore another backup")
        with checked(file, Access.READ) as source:
            _replace(settings, source)


def _check_is_backup(path: Path, fix: str, *, may_be_store: bool) -> None:
    """Some site's live store has a write-ahead log, and a backup never has."""
    if not path.is_file():
        raise MilterNBError(f"{path} is not a file; {fix}")
    with path.open("rb") as stream:
        header = stream.read(100).ljust(100)
    if header.startswith(_SQLITE_MAGIC) and (may_be_store or header[_JOURNAL_BYTE] != _WRITE_AHEAD):
        with suppress(DamagedStoreError), SQLite.at(path, Access.INSPECT, shared=False) as file:
            if file.version() and all(set(TABLES[name].key) <= set(file.columns(name)) for name in _LASTING_TABLES):
                return
    raise MilterNBError(f"{path} is not a milter-nb backup; {fix}")


def _replace(settings: Settings, source: Database) -> None:
    try:
        _overwrite(settings, source)
    except DamagedStoreError:
        broken = sqlite.path_in(settings.state_dir)
        for ending in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                Path(f"{broken}{ending}").rename(f"{broken}.damaged-{time.time():.0f}{ending}")
        _overwrite(settings, source)


def _overwrite(settings: Settings, source: Database) -> None:
    with connect(settings, Access.CREATE) as target, target.writing():
        snapshot.copy(source, target)
        target.note_restore()
