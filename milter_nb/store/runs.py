"""How training last went. `status` and `doctor` show it, which is how anyone notices that it has stopped."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from milter_nb.errors import printable
from milter_nb.store.database import Database

_MAX_LINES = 20


class LastRun(NamedTuple):
    #: What kept an account or a folder from being learned.
    failures: list[str]
    #: What is worth knowing but fails nothing, such as a message that the server cannot read.
    warnings: list[str]
    #: When a run last had no failure.
    succeeded: float | None


def record(database: Database, failures: Sequence[str] = (), warnings: Sequence[str] = ()) -> None:
    with database.writing():
        database.set_note("failures", "\n".join(map(printable, failures[:_MAX_LINES])))
        database.set_note("warnings", "\n".join(map(printable, warnings[:_MAX_LINES])))
        if not failures:
            database.set_note("succeeded", time.time())


def last(database: Database) -> LastRun:
    succeeded = database.note("succeeded")
    return LastRun(
        database.note("failures").splitlines(),
        database.note("warnings").splitlines(),
        float(succeeded) if succeeded else None,
    )


def erase_account(database: Database, account: str) -> None:
    for name in ("failures", "warnings"):
        lines = database.note(name).splitlines()
        database.set_note(name, "\n".join(line for line in lines if not line.startswith(f"account {account}:")))
