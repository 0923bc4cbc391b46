"""Named fields as bytes, which is how an extract is stored.

A record is its version, and then `name=value` for each field that is not empty,
with NUL between them. So a field can be added without touching stored records.
"""

from collections.abc import Iterable

#: Raise it, with the store's format, only if a field that is stored already changes its meaning.
_VERSION = b"1"


def pack(fields: Iterable[tuple[bytes, bytes]]) -> bytes:
    """No value may hold a NUL."""
    return b"\0".join([_VERSION, *[b"%s=%s" % field for field in fields if field[1]]])


def unpack(record: bytes) -> dict[bytes, bytes]:
    """Raises ValueError if it is not a record of this version."""
    version, *fields = record.split(b"\0")
    if version != _VERSION:
        raise ValueError("a record of an unknown version")
    return dict([field.split(b"=", 1) for field in fields])
