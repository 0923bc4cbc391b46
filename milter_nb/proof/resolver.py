"""DNS lookups, with a cache of bounded size. Any thread may use it."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import dns.exception
import dns.name
import dns.nameserver
import dns.resolver
from cachetools import TLRUCache

from milter_nb.config.values import Address
from milter_nb.proof import SECONDS

#: Gives the records of a name and a type, or raises SilenceError.
Lookup = Callable[[str, str], Sequence[Any]]

_CACHE_BYTES, _BYTES_A_RECORD = 4 << 20, 400  # the second is what Python needs beside a record's own text
_MOST_SECONDS = 3600  # so that a revoked key does not outlive its own time to live by much
_MISSING_SECONDS = 60  # for a name that does not exist, which may be a key that is just being published
#: By type: a record as plain data, in the form that pyspf takes.
_VALUES: dict[str, Callable[[Any], object]] = {
    "TXT": lambda record: b"".join(record.strings),
    "A": lambda record: record.address,
    "AAAA": lambda record: record.address,
    "MX": lambda record: (record.preference, record.exchange.to_text(omit_final_dot=True)),
    "NS": lambda record: record.target.to_text(),
    "PTR": lambda record: record.target.to_text(omit_final_dot=True),
}


class SilenceError(Exception):
    """No name server gave an answer in time, so nothing is known either way."""


class _Answer(NamedTuple):
    records: tuple[object, ...]
    expires: float

    @property
    def size(self) -> int:
        return _BYTES_A_RECORD * (1 + len(self.records)) + len(repr(self.records))


class Resolver:
    def __init__(self, servers: Sequence[Address]) -> None:
        """With no `servers`, it asks the system's."""
        self._servers, self._lock = servers, threading.Lock()
        self._cache: TLRUCache[tuple[str, str], _Answer] = TLRUCache(
            _CACHE_BYTES, lambda _key, answer, _now: answer.expires, time.time, lambda answer: answer.size
        )

    def lookup(self, name: str, kind: str, deadline: float) -> Sequence[Any]:
        """`deadline` is on the monotonic clock."""
        key = name.lower().rstrip("."), kind
        with self._lock:
            answer = self._cache.get(key)
        if answer is None:
            answer = self._ask(*key, deadline - time.monotonic())
            with self._lock:
                self._cache[key] = answer
        return answer.records

    def is_working(self, seconds: float) -> bool:
        """Whether our own name servers answer at all."""
        try:
            self._ask(".", "NS", seconds)
        except SilenceError:
            return False
        return True

    def _ask(self, name: str, kind: str, seconds: float) -> _Answer:
        try:
            found = self._stub.resolve(dns.name.from_text(name), kind, lifetime=seconds)
        except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer, dns.exception.SyntaxError, dns.name.NameTooLong):
            return _Answer((), time.time() + _MISSING_SECONDS)
        except dns.exception.DNSException:
            raise SilenceError from None
        return _Answer(tuple(map(_VALUES[kind], found)), min(found.expiration, time.time() + _MOST_SECONDS))

    @cached_property
    def _stub(self) -> dns.resolver.Resolver:
        stub = dns.resolver.Resolver(configure=not self._servers)
        if self._servers:
            stub.nameservers = [dns.nameserver.Do53Nameserver(server.host, server.port) for server in self._servers]
        stub.timeout = SECONDS / max(1, len(stub.nameservers))
        stub.use_edns(0, 0, 1232)  # so that a large key needs no second query
        return stub
