"""The published model in the store, and a host's copy of it.

The store holds the counts once in full and then as small patches, so a
correction sends each host kilobytes. Only the `format`, `models` and
`personal` tables are read here, which is all that a daemon's role needs.
"""

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_hexdigest

from milter_nb import files
from milter_nb.model.bayes import Indexes
from milter_nb.model.fit import Fit
from milter_nb.model.personal import Adjustment
from milter_nb.store import model_file
from milter_nb.store.database import DamagedStoreError, Database
from milter_nb.store.model_file import UnusableModelError
from milter_nb.store.packing import compress, decompress


def save_personal(database: Database, account: str, adjustment: Adjustment | None) -> None:
    name = model_file.personal_name(account)
    if adjustment is None:
        database.run("DELETE FROM personal WHERE name = ?", [name])
    else:
        data = b"".join(model_file.encode(json.dumps(adjustment.slack), adjustment[:2]))
        database.put("personal", [(name, xxh3_64_hexdigest(data), data)])


def clear_personal(database: Database) -> None:
    database.run("DELETE FROM personal")


class Mirror:
    """The published counts in memory, and the files in `state_dir` that are made from them."""

    def __init__(self, state_dir: Path) -> None:
        self.state_dir = state_dir
        self.fit: Fit | None = None
        #: The ids of the store's rows that `fit` holds.
        self.chain: list[str] = []

    def drop(self) -> None:
        self.fit, self.chain = None, []

    def catch_up(self, database: Database) -> Fit:
        """Fetch the rows that are new to us. Raises UnusableModelError if the store has no good model."""
        with database.transaction():
            ids = [row[0] for row in database.run("SELECT id FROM models ORDER BY position")]
            if ids[: len(self.chain)] != self.chain:
                self.drop()
            sql = "SELECT id, data FROM models WHERE position >= ? ORDER BY position"
            rows = database.run(sql, [len(self.chain)]) if ids != self.chain else []
        for model_id, data in rows:
            self._apply(model_id, data)
        if self.fit is None:
            raise UnusableModelError("there is no model")
        return self.fit

    def _apply(self, model_id: str, data: bytes) -> None:
        try:
            contents = model_file.decode(decompress(data))
        except DamagedStoreError:
            raise UnusableModelError("the model is damaged") from None
        facts = model_file.facts_of(contents)._replace(id=model_id)
        arrays = model_file.arrays_of(contents)
        fit = self.fit = self.fit or Fit(facts)
        fit.facts = facts
        for table, gaps, counts, messages in zip(fit.tables, arrays[::2], arrays[1::2], facts.messages, strict=True):
            table.put(gaps.cumsum(dtype=np.intp), counts)
            table.messages[:] = messages
        self.chain.append(model_id)

    def save(self, database: Database, fit: Fit, changed: Indexes | None) -> None:
        """Publish the `changed` slots of `fit`, or all of it. The caller holds `writing()`."""
        if changed is None:
            database.run("DELETE FROM models")
            self.chain = []
        arrays = []
        for table in fit.tables:
            slots = table.seen.nonzero()[0] if changed is None else np.unique(table.own(changed))
            arrays += [np.diff(slots, prepend=0).astype("<u4"), table.table.take(slots, 1)]
        facts = fit.summary()._replace(id="", built=time.time())
        pieces = model_file.encode(facts.dumps(), arrays)
        fit.facts = facts._replace(id=xxh3_64_hexdigest(pieces[0])[:12])
        database.put("models", [(len(self.chain), fit.facts.id, compress(b"".join(pieces)))])
        self.fit = fit
        self.chain.append(fit.facts.id)

    def install(self, database: Database) -> None:
        """Bring this host's files up to the store's model."""
        fit = self.catch_up(database)
        site = model_file.site_path(self.state_dir)
        files.make_folder(self.state_dir, 0o750)
        files.make_folder(site.parent, 0o750)
        _sweep(site.parent)
        self._install_personal(database)
        model_file.write(site, model_file.encode(fit.summary().dumps(), [table.compiled() for table in fit.tables]))

    def _install_personal(self, database: Database) -> None:
        folder = model_file.personal_folder(self.state_dir)
        wanted = dict(database.run("SELECT name, id FROM personal"))
        _sweep(folder)
        for path in folder.glob("[0-9a-f]" * 32):
            with suppress(FileNotFoundError):
                if path.name not in wanted:
                    path.unlink()
                elif xxh3_64_hexdigest(path.read_bytes()) == wanted[path.name]:
                    del wanted[path.name]
        for name in filter(str.isalnum, wanted):
            rows: Sequence[tuple[bytes]] = database.run("SELECT data FROM personal WHERE name = ?", [name])
            for (data,) in rows:
                model_file.write(folder / name, [data])


def _sweep(folder: Path) -> None:
    """Remove the drafts of writers that were killed."""
    for draft in folder.glob(".*.new"):
        try:
            os.kill(int(draft.suffixes[-2][1:]), 0)  # signal 0 only asks; the units hide other users in /proc
        except ProcessLookupError:
            draft.unlink(missing_ok=True)
        except (PermissionError, ValueError, IndexError):
            pass
