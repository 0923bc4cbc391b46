"""Write the store's published models into a host's model files."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from milter_nb import files
from milter_nb.modelfile import encoding, folder
from milter_nb.store import models
from milter_nb.store.database import Database
from milter_nb.store.models import SiteCounts


def is_up_to_date(database: Database, state_dir: Path) -> bool:
    facts = folder.installed(state_dir).facts
    return database.newest_model() == (facts.id if facts else None)


def write_model_files(database: Database, counts: SiteCounts, state_dir: Path) -> None:
    """The site's file comes last, since it is the one that tells of a change."""
    fit, site = counts.catch_up(database), folder.site_path(state_dir)
    files.make_folder(state_dir, 0o750)
    files.make_folder(site.parent, 0o750)
    files.remove_abandoned_drafts(site.parent)
    _write_personal(database, folder.personal_folder(state_dir))
    tables = [table.compiled() for table in fit.tables]
    folder.write(site, encoding.encode(fit.summary().dumps(), [*tables, fit.established, *fit.reputation.arrays()]))


def write_correspondents(database: Database, state_dir: Path) -> None:
    """If this host's copy differs from the store's."""
    path = folder.correspondents_path(state_dir)
    if models.correspondents_checksum(database) == _checksum(path, folder.fingerprint(path)):
        return
    if data := models.correspondents_data(database):
        files.make_folder(state_dir, 0o750)
        folder.write(path, [data])
    else:
        path.unlink(missing_ok=True)


@lru_cache(maxsize=1)  # a daemon asks every second
def _checksum(path: Path, fingerprint: folder.Fingerprint) -> str | None:
    return xxh3_64_hexdigest(path.read_bytes()) if fingerprint.inode else None


def _write_personal(database: Database, personal_folder: Path) -> None:
    wanted = models.personal_checksums(database)
    files.remove_abandoned_drafts(personal_folder)
    for path in personal_folder.glob("[0-9a-f]" * 32):
        with suppress(FileNotFoundError):
            if path.name not in wanted:
                path.unlink()
            elif xxh3_64_hexdigest(path.read_bytes()) == wanted[path.name]:
                del wanted[path.name]
    for name in filter(str.isalnum, wanted):  # a name from the database must not lead out of the folder
        if data := models.personal_data(database, name):
            folder.write(personal_folder / name, [data])
