"""SPF (RFC 7208), by pyspf with our own resolver."""

from collections.abc import Sequence
from typing import Any

import spf

from milter_nb.proof.resolver import Lookup

# Each is far above real records, and keeps pyspf to some milliseconds.
_RECORD_BYTES, _TERM_BYTES = 4096, 300
_WIDEST_BITS = 8  # of a network's prefix; nobody owns a wider one


def passes(client: str, helo: str, envelope_sender: str, lookup: Lookup) -> bool:
    result, _code, _explanation = _Query(client, helo, envelope_sender, lookup).check()
    return bool(result == "pass")


class _Query(spf.query):  # type: ignore[misc]
    def __init__(self, client: str, helo: str, envelope_sender: str, lookup: Lookup) -> None:
        super().__init__(i=client, s=envelope_sender, h=helo)
        self._lookup = lookup

    def dns(self, name: str, qtype: str, **_: object) -> Sequence[Any]:
        records = self._lookup(name, qtype)
        return [[record] for record in records if _is_ordinary(record)] if qtype == "TXT" else list(records)

    def validate_mechanism(self, term: str) -> tuple[Any, ...]:
        """A record that lets in the whole internet, as `+all` does, proves nothing."""
        term, mechanism, argument, prefix_bits, result = super().validate_mechanism(term)
        is_open = mechanism == "all" or (prefix_bits is not None and prefix_bits < _WIDEST_BITS)
        return term, mechanism, argument, prefix_bits, "neutral" if is_open and result == "pass" else result

    def get_explanation(self, _name: str) -> None:
        """Nobody would read it, and it costs a lookup."""


def _is_ordinary(record: bytes) -> bool:
    return len(record) <= _RECORD_BYTES and all(len(term) <= _TERM_BYTES for term in record.split(b" "))
