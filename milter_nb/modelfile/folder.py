"""Where the model files are in `state_dir`, and reading and writing them whole."""

import mmap
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from milter_nb import files
from milter_nb.model.recipe import Facts
from milter_nb.modelfile import encoding
from milter_nb.modelfile.encoding import Contents, UnusableModelError


class Fingerprint(NamedTuple):
    """It changes whenever the file does."""

    #: 0 if the file cannot be looked at, and then `changed` is the number of the error.
    inode: int
    size: int
    changed: int


class Installed(NamedTuple):
    """What the site's model file says of itself, or else why it cannot be used."""

    facts: Facts | None
    trouble: str = ""


def site_path(state_dir: Path) -> Path:
    return state_dir / "model" / "site"


def correspondents_path(state_dir: Path) -> Path:
    return state_dir / "model" / "correspondents"


def personal_folder(state_dir: Path) -> Path:
    return state_dir / "model" / "personal"


def personal_name(account: str) -> str:
    """Safe as a file name, whatever the account is called."""
    return xxh3_128_hexdigest(account.encode("utf-8", "replace"))


def write(path: Path, pieces: Sequence[bytes | memoryview]) -> None:
    files.make_folder(path.parent, 0o750)
    with files.replacing(path, 0o640, state=True) as stream:
        stream.writelines(pieces)


def read(path: Path) -> Contents:
    """Mapped read-only, so that all workers share one copy."""
    try:
        with path.open("rb") as stream:
            return encoding.decode(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    except FileNotFoundError:
        raise UnusableModelError("there is no model") from None
    except OSError as error:
        raise UnusableModelError(f"the model cannot be read: {error.strerror}") from None
    except ValueError:  # an empty file cannot be mapped
        raise UnusableModelError("the model is damaged") from None


def fingerprint(path: Path) -> Fingerprint:
    try:
        found = os.stat(path)
    except OSError as error:
        return Fingerprint(0, 0, error.errno or 0)
    return Fingerprint(found.st_ino, found.st_size, found.st_ctime_ns)


def installed(state_dir: Path) -> Installed:
    path = site_path(state_dir)
    return _installed(path, fingerprint(path))


@lru_cache(maxsize=1)  # reading checks all 16 MB
def _installed(path: Path, _fingerprint: Fingerprint) -> Installed:
    try:
        return Installed(read(path).facts())
    except UnusableModelError as error:
        return Installed(None, str(error))
