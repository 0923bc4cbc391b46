"""DKIM and SPF. Either is enough, if its domain has relaxed alignment with From (RFC 7489 section 3.1)."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

from publicsuffixlist import PublicSuffixList

from milter_nb.config.values import Address
from milter_nb.mail.addresses import domain_of
from milter_nb.mail.origin import Origin
from milter_nb.proof import SECONDS, spf_check
from milter_nb.proof.resolver import Lookup, Resolver
from milter_nb.proof.signatures import signatures_in

_SUFFIXES = PublicSuffixList()
_SHARE_OF_TIME = 2 / 3  # of what is left, for a check that is not the last, so that a slow one costs no other its turn


class Claim(NamedTuple):
    """The checks that could prove a sender. They keep none of the message's body."""

    checks: list[Callable[[Lookup], bool]]
    resolver: Resolver

    def holds(self, seconds: float) -> bool:
        """It never raises, and waits for DNS no longer than `seconds`."""
        end = time.monotonic() + min(seconds, SECONDS)
        for check in self.checks:
            now = time.monotonic()
            deadline = end if check is self.checks[-1] else now + _SHARE_OF_TIME * (end - now)
            with suppress(Exception):  # the libraries raise all kinds for odd signatures and records
                if check(partial(self.resolver.lookup, deadline=deadline)):
                    return True
        return False


def claim_of(origin: Origin, envelope_sender: str, client: str, name_servers: Sequence[Address]) -> Claim:
    """SPF needs the `client`, which stored mail does not give."""
    is_aligned = partial(_are_aligned, domain_of(origin.sole_author() or ""))
    checks: list[Callable[[Lookup], bool]] = [each.verifies for each in signatures_in(*origin, is_aligned)]
    if client and is_aligned(domain_of(envelope_sender)):
        checks.append(partial(spf_check.passes, client, envelope_sender))
    return Claim(checks, _resolver(tuple(name_servers)))


@lru_cache(maxsize=1)  # so that its cache outlasts a new model, and any reload that keeps the name servers
def _resolver(name_servers: tuple[Address, ...]) -> Resolver:
    return Resolver(name_servers)


def _are_aligned(one: str, other: str) -> bool:
    organisation = _SUFFIXES.privatesuffix(one)
    return organisation is not None and organisation == _SUFFIXES.privatesuffix(other)
