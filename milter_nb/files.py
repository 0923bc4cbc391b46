"""Files that appear whole or not at all, and stay their folder's owner's when root writes them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_MODEL_BYTES = 20 << 20


def make_folder(folder: Path, mode: int) -> None:
    if folder.is_dir():
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        folder.mkdir(mode)
        descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
        _give_to_owner_of(descriptor, folder.parent)
        os.close(descriptor)


def touch(file: Path) -> None:
    """Make an empty private file if there is none."""
    with suppress(FileExistsError):
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        _give_to_owner_of(descriptor, file.parent)
        os.close(descriptor)


@contextmanager
def replacing(file: Path, mode: int, *, state: bool = False) -> Iterator[BinaryIO]:
    """Write under a temporary name, which takes the place of `file` on success.

    Only a `state` file is given to its folder's owner: a backup or a report holds everyone's mail.
    """
    draft = file.with_name(f".{file.name}.{os.getpid()}.new")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
            if state:
                _give_to_owner_of(stream.fileno(), file.parent)
            os.fchmod(stream.fileno(), mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    except OSError as error:
        error.filename = error.filename or str(file)  # a failed write names no file
        raise
    finally:
        draft.unlink(missing_ok=True)


def is_disk_full(path: Path) -> bool:
    """Whether it lacks the room for a new model, or for another file."""
    try:
        disk = os.statvfs(next(each for each in (path, *path.parents) if each.exists()))
    except OSError:
        return False
    return disk.f_bavail * disk.f_frsize < _MODEL_BYTES or (disk.f_files > 0 and disk.f_favail == 0)


def remove_abandoned_drafts(folder: Path) -> None:
    """Those of writers that were killed."""
    for draft in folder.glob(".*.new"):
        try:
            writer = int(draft.stem.rpartition(".")[2])
            os.kill(writer, 0)  # signal 0 only asks; the units hide other users in /proc
        except ProcessLookupError:
            draft.unlink(missing_ok=True)
        except (PermissionError, ValueError):
            pass


def _give_to_owner_of(descriptor: int, folder: Path) -> None:
    if os.geteuid() == 0:
        owner = folder.stat()
        os.fchown(descriptor, owner.st_uid, owner.st_gid)
