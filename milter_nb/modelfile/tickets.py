"""Tickets that let a released message past the daemon, which sees it again where `non_smtpd_milters` is set.

A ticket is an empty file with an unguessable name, which the message quotes.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from milter_nb import files

_VALID_SECONDS = 86400  # Postfix picks the message up within a minute, unless it is stopped


def issue(state_dir: Path) -> str:
    folder, ticket = _folder(state_dir), os.urandom(16).hex()
    for each in (state_dir, folder.parent, folder):
        files.make_folder(each, 0o750)
    for old in folder.iterdir():
        if not is_valid(state_dir, old.name):
            old.unlink()
    files.touch(folder / ticket)
    return ticket


def is_valid(state_dir: Path, ticket: str) -> bool:
    with suppress(OSError):
        return ticket.isalnum() and time.time() - (_folder(state_dir) / ticket).stat().st_mtime < _VALID_SECONDS
    return False


def _folder(state_dir: Path) -> Path:
    return state_dir / "model" / "released"
