"""The addresses in a header field."""

import re

from xxhash import xxh3_64_intdigest

_LAST_ADDRESS = re.compile(rb"(?:.*[\s<\"(])?([^\s<>\"()@]+@[^\s<>\"()]+)", re.DOTALL)


def sender_key(from_field: bytes) -> int:
    """A number that stands for the From address, and fits a database's integer. It is 0 if there is no address."""
    found = _LAST_ADDRESS.match(from_field)
    return xxh3_64_intdigest(found[1].lower()) >> 1 if found else 0
