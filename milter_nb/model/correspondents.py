"""Whom the site has written to, and its own Message-IDs, as keyed hashes alone.

The key is the site's own, so hashes from two sites cannot be matched, and none
can be looked up in a table made in advance.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milter_nb.mail.addresses import address_key, display_name
from milter_nb.mail.folding import fold

_LOW_63_BITS = (1 << 63) - 1  # so that a hash fits a database's integer
WEEK_SECONDS = 7 * 86400
_BOUNCING_WEEKS = 3  # this one included; mail servers give up after five days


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

    def proof(self) -> int:
        """Joined with an address whose mail is trusted if it is proven."""
        return self._hash(b"proof", b"")

    def week(self, number: int) -> int:
        """Joined with a recipient and a message of that week, which may still bounce."""
        return self._hash(b"week", b"%d" % number)

    def _hash(self, kind: bytes, data: bytes) -> int:
        return int.from_bytes(blake2b(data, digest_size=8, key=self.key, person=kind).digest()) & _LOW_63_BITS


class Sent(NamedTuple):
    """One recipient of one of our messages, in hashes."""

    message: int
    address: int
    domain: int
    #: The name under which it was sent, or 0.
    name: int
    week: int


class Distrusted(NamedTuple):
    """Hashed addresses."""

    unless_proven: list[int]
    even_if_proven: list[int]


class Correspondents(NamedTuple):
    hasher: Hasher = Hasher(b"")
    #: In ascending order. Two hashes are joined by exclusive or.
    hashes: NDArray[np.int64] = np.zeros(0, np.int64)

    @classmethod
    def of(
        cls, hasher: Hasher, sent: Iterable[Sent], distrusted: Distrusted, lists: Sequence[int], now: float
    ) -> "Correspondents":
        messages, addresses, domains, names, weeks = np.fromiter(sent, np.dtype((np.int64, len(Sent._fields)))).T
        joined = messages ^ addresses
        hashes = [domains, names, joined, addresses[~np.isin(addresses, distrusted.unless_proven)]]
        hashes.append(addresses[~np.isin(addresses, distrusted.even_if_proven)] ^ hasher.proof())
        # Anybody can read a post to a mailing list, and so make up a bounce of it.
        is_private = ~np.isin(messages, messages[np.isin(addresses, lists)])
        hashes += [joined[is_private & (weeks == week)] ^ hasher.week(week) for week in _recent_weeks(now)]
        return cls(hasher, np.unique(np.concatenate(hashes)))

    def trust(self, address: str, *, proven: bool) -> bool:
        return self._has(self.hasher.address(address_key(address)) ^ (self.hasher.proof() if proven else 0))

    def sent_to(self, message_id: bytes, address: str) -> bool:
        return self._has(self._joined(message_id, address))

    def may_bounce(self, message_id: bytes, address: str, now: float) -> bool:
        joined = self._joined(message_id, address)
        return any(self._has(joined ^ self.hasher.week(week)) for week in _recent_weeks(now))

    def is_our_domain(self, domain: str) -> bool:
        return self._has(self.hasher.domain(domain))

    def is_users_name(self, from_field: bytes) -> bool:
        name = display_name(fold(from_field))
        return bool(name) and self._has(self.hasher.name(name))

    def _joined(self, message_id: bytes, address: str) -> int:
        return self.hasher.message(message_id) ^ self.hasher.address(address_key(address))

    def _has(self, wanted: int) -> bool:
        hashes = self.hashes.data  # bisecting a memoryview is several times quicker than a call to numpy
        place = bisect_left(hashes, wanted)
        return place < len(hashes) and hashes[place] == wanted


def _recent_weeks(now: float) -> range:
    this_week = int(now // WEEK_SECONDS)
    return range(this_week, this_week - _BOUNCING_WEEKS, -1)
