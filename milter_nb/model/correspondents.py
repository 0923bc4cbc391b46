"""Whom the site has written to, and its own Message-IDs, as keyed hashes alone.

The key is the site's own, so hashes from two sites cannot be matched, and none
can be looked up in a table made in advance.
"""

from bisect import bisect_left
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milter_nb.mail.addresses import address_key, display_name
from milter_nb.mail.folding import fold

_LOW_63_BITS = (1 << 63) - 1  # so that a hash fits a database's integer


class Hasher(NamedTuple):
    key: bytes

    def address(self, sender_key: int) -> int:
        """From mail.addresses.address_key, which is all that a vote knows of its sender."""
        return self._hash(b"address", sender_key.to_bytes(8))

    def message(self, message_id: bytes) -> int:
        return self._hash(b"message", message_id)

    def domain(self, domain: str) -> int:
        return self._hash(b"domain", domain.encode())

    def name(self, user: str) -> int:
        return self._hash(b"name", user.encode())

    def _hash(self, kind: bytes, data: bytes) -> int:
        return int.from_bytes(blake2b(data, digest_size=8, key=self.key, person=kind).digest()) & _LOW_63_BITS


class Sent(NamedTuple):
    """One recipient of one of our messages, in hashes."""

    message: int
    address: int
    domain: int
    #: The name under which it was sent, or 0.
    name: int


class Correspondents(NamedTuple):
    hasher: Hasher = Hasher(b"")
    #: In order: our messages, domains and names, the trusted addresses, and each joined with each message to it.
    hashes: NDArray[np.int64] = np.zeros(0, np.int64)

    @classmethod
    def of(cls, hasher: Hasher, sent: Iterable[Sent], distrusted: set[int]) -> "Correspondents":
        messages, addresses, domains, names = np.fromiter(sent, np.dtype((np.int64, 4))).T
        trusted = ~np.isin(addresses, list(distrusted))
        joined = messages ^ addresses
        return cls(hasher, np.unique(np.concatenate((messages, domains, names, addresses[trusted], joined[trusted]))))

    def include(self, address: str) -> bool:
        return self._has(self.hasher.address(address_key(address)))

    def sent(self, message_id: bytes) -> bool:
        return self._has(self.hasher.message(message_id))

    def sent_to(self, message_id: bytes, address: str) -> bool:
        return self._has(self.hasher.message(message_id) ^ self.hasher.address(address_key(address)))

    def is_our_domain(self, domain: str) -> bool:
        return self._has(self.hasher.domain(domain))

    def is_users_name(self, from_field: bytes) -> bool:
        name = display_name(fold(from_field))
        return bool(name) and self._has(self.hasher.name(name))

    def _has(self, wanted: int) -> bool:
        hashes = self.hashes.data  # bisecting a memoryview is several times quicker than a call to numpy
        place = bisect_left(hashes, wanted)
        return place < len(hashes) and hashes[place] == wanted
