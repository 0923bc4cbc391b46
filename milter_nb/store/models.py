"""The published models, as the store holds them.

The site's counts are held once in full and then as small patches, so a
correction sends each host kilobytes. Only the `format`, `models` and `personal`
tables are read here, which is all that a daemon's role needs.
"""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from milter_nb.model import methods
from milter_nb.model.bayes import Indexes
from milter_nb.model.correspondents import Correspondents
from milter_nb.model.fit import Fit
from milter_nb.model.personal import Adjustment
from milter_nb.modelfile import encoding, folder, live
from milter_nb.modelfile.encoding import UnusableModelError
from milter_nb.store.database import DamagedStoreError, Database
from milter_nb.store.packing import compress, decompress

_ID_LENGTH = 12
_SLOTS_A_ROW = 1 << 19  # a row is copied several times on its way, so a large model takes a few
#: Their position in `models`, so that a daemon's role needs no further right to read them.
_CORRESPONDENTS = -1


class SiteCounts:
    """The published counts in memory, kept up with the store."""

    def __init__(self) -> None:
        self._fit: Fit | None = None
        #: The ids of the store's rows that `_fit` holds.
        self._applied: list[str] = []

    def drop(self) -> None:
        self._fit, self._applied = None, []

    def catch_up(self, database: Database) -> Fit:
        """Fetch the rows that are new to us. Raises UnusableModelError if the store has no good model."""
        with database.transaction():
            ids = [
                model_id for (model_id,) in database.run("SELECT id FROM models WHERE position >= 0 ORDER BY position")
            ]
            if ids[: len(self._applied)] != self._applied:
                self.drop()
            sql = "SELECT id, data FROM models WHERE position >= ? ORDER BY position"
            rows = database.run(sql, [len(self._applied)])
        for model_id, data in rows:
            self._apply(model_id, data)
        if self._fit is None:
            raise UnusableModelError("there is no model")
        return self._fit

    def save(self, database: Database, fit: Fit, changed: Indexes | None) -> None:
        """Publish the `changed` slots of `fit`, or all of it. The caller holds `writing()`."""
        if changed is None:
            database.run("DELETE FROM models WHERE position >= 0")
            self._applied = []
        slots = [
            table.seen.nonzero()[0] if changed is None else np.unique(table.folded(changed)) for table in fit.tables
        ]
        for start in range(0, max(1, *map(len, slots)), _SLOTS_A_ROW):
            self._save_row(database, fit, [each[start : start + _SLOTS_A_ROW] for each in slots])

    def _save_row(self, database: Database, fit: Fit, slots: list[Indexes]) -> None:
        established = fit.established[:0] if self._applied else fit.established  # only a full compile changes it
        arrays: list[NDArray[Any]] = [established, *fit.reputation.take_unsaved()]
        for table, own in zip(fit.tables, slots, strict=True):
            gaps = np.diff(own, prepend=0).astype("<u4")  # they compress far better than the slots would
            arrays += [gaps, table.at(own)]
        facts = fit.summary()._replace(id="", built=time.time())
        pieces = encoding.encode(facts.dumps(), arrays)
        fit.facts = facts._replace(id=xxh3_64_hexdigest(pieces[0])[:_ID_LENGTH])
        database.put("models", [(len(self._applied), fit.facts.id, compress(b"".join(pieces)))])
        self._fit = fit
        self._applied.append(fit.facts.id)

    def _apply(self, model_id: str, data: bytes) -> None:
        try:
            contents = encoding.decode(decompress(data))
        except DamagedStoreError:
            raise UnusableModelError("the model is damaged") from None
        facts = contents.facts()._replace(id=model_id)
        established, keys, seen, *arrays = contents.arrays()
        fit = self._fit = self._fit or methods.of(facts.recipe).fit(facts)
        fit.facts = facts
        if len(established):
            fit.established = established.copy()
        fit.reputation.put(keys, seen)
        for table, gaps, counts, messages in zip(fit.tables, arrays[::2], arrays[1::2], facts.messages, strict=True):
            table.put(gaps.cumsum(dtype=np.intp), counts)
            table.messages[:] = messages
        self._applied.append(model_id)


def save_correspondents(database: Database, known: Correspondents) -> None:
    data = live.encode_correspondents(known)
    database.put("models", [(_CORRESPONDENTS, xxh3_64_hexdigest(data), data)])


def correspondents_checksum(database: Database) -> str | None:
    rows = database.run("SELECT id FROM models WHERE position = ?", [_CORRESPONDENTS])
    return rows[0][0] if rows else None


def correspondents(database: Database) -> Correspondents:
    data = correspondents_data(database)
    return live.decode_correspondents(data) if data else Correspondents()


def correspondents_data(database: Database) -> bytes | None:
    rows = database.run("SELECT data FROM models WHERE position = ?", [_CORRESPONDENTS])
    return rows[0][0] if rows else None


def save_personal(database: Database, account: str, adjustment: Adjustment | None) -> None:
    name = folder.personal_name(account)
    if adjustment is None:
        database.run("DELETE FROM personal WHERE name = ?", [name])
    else:
        data = live.encode_adjustment(adjustment)
        database.put("personal", [(name, xxh3_64_hexdigest(data), data)])


def personal_checksums(database: Database) -> dict[str, str]:
    """By file name."""
    return dict(database.run("SELECT name, id FROM personal"))


def personal_data(database: Database, name: str) -> bytes | None:
    rows = database.run("SELECT data FROM personal WHERE name = ?", [name])
    return rows[0][0] if rows else None


def clear_personal(database: Database) -> None:
    database.run("DELETE FROM personal")
