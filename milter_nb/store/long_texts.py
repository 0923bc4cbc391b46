"""Bound the store, and so the work of a compile, by bytes.

The newest long lessons are kept whole, since spam may lie in the middle of its
padding. Older ones are shortened, and none is removed for its length.
"""

from collections.abc import Iterable

from milter_nb.store import packing
from milter_nb.store.database import Database
from milter_nb.store.due import Due, Part

#: Of text in long lessons, before compression. Past it, the older half is shortened.
ROOM_BYTES = 128 << 20
_LONG_BYTES = 12 << 10  # more than any shortened extract has
_USED = "bytes in long lessons"
_AT_ONCE = 200


def make_room(database: Database, added: Iterable[bytes]) -> None:
    """`added` has the packed extracts that were just stored. The caller holds `writing()`."""
    new_bytes = sum(size for size in map(packing.unpacked_size, added) if size > _LONG_BYTES)
    if not new_bytes:
        return
    # The note misses removals, and what release 0.2.0 stored, so it only says when to count.
    used = int(database.note(_USED) or ROOM_BYTES) + new_bytes
    if used > ROOM_BYTES:
        sizes = _long_ones(database)
        used = sum(sizes.values())
        if used > ROOM_BYTES:
            used = _shorten_oldest(database, sizes)
    database.set_note(_USED, used)


def _long_ones(database: Database) -> dict[bytes, int]:
    """Their sizes by identity, the oldest first."""
    rows = database.run(
        f"SELECT identity, COALESCE(received, learned), SUBSTR(data, 1, {packing.HEADER_BYTES}) "
        "FROM extracts JOIN lessons USING (identity) ORDER BY 2, 1"
    )
    return {identity: size for identity, _date, header in rows if (size := packing.unpacked_size(header)) > _LONG_BYTES}


def _shorten_oldest(database: Database, sizes: dict[bytes, int]) -> int:
    """Returns how many bytes the rest have."""
    used, chosen = sum(sizes.values()), []
    for identity, size in sizes.items():
        if used > ROOM_BYTES // 2:
            chosen.append(identity)
            used -= size
    for start in range(0, len(chosen), _AT_ONCE):
        sql = "DELETE FROM extracts WHERE identity IN ({}) RETURNING identity, data"
        rows = database.among(sql, chosen[start : start + _AT_ONCE])  # updated in place, they would keep their pages
        database.put("extracts", [(identity, _shortened(data)) for identity, data in rows])
    Due(database).mark(Part.SITE)  # or taking one back would leave some of its counts
    return used


def _shortened(data: bytes) -> bytes:
    return packing.pack_extract(packing.unpack_extract(data).shortened())
