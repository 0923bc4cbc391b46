"""Find out from DNS who sent a message.

DKIM or SPF proves the sender if its domain has relaxed alignment with From (RFC 7489 section 3.1).
"""

import time
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from milter_nb.config.values import Address
from milter_nb.mail.claims import Claims
from milter_nb.mail.domains import are_aligned
from milter_nb.mail.origin import Finding, Origin, Proof
from milter_nb.proof import SECONDS, client_name, spf_check
from milter_nb.proof.resolver import Lookup, Resolver, SilenceError
from milter_nb.proof.signatures import signatures_in

_SHARE_OF_TIME = 2 / 3  # of what is left, for a check that is not the last, so that a slow one costs no other its turn
_PROBE_SECONDS = 0.5  # for an answer that every working name server has at hand


class Check(NamedTuple):
    run: Callable[[Lookup], bool]
    #: What it shows if it passes.
    shows: Finding


class Inquiry(NamedTuple):
    """The checks that could change a verdict. They keep none of the message's body."""

    checks: list[Check]
    resolver: Resolver

    def finding(self, seconds: float) -> Finding:
        """It never raises, and gives the checks at most `seconds`."""
        end, found, was_silent = time.monotonic() + min(seconds, SECONDS), Finding(), False
        for check in self.checks:
            if found.joined(check.shows) == found:
                continue
            now = time.monotonic()
            deadline = end if check is self.checks[-1] else now + _SHARE_OF_TIME * (end - now)
            try:
                if check.run(partial(self.resolver.lookup, deadline=deadline)):
                    found = found.joined(check.shows)
            except SilenceError:
                was_silent = True
            except Exception:  # the libraries raise all kinds for odd signatures and records
                continue
        # A sender can silence their own name servers, and must gain nothing by it. They cannot silence ours.
        is_our_fault = was_silent and not found.proof and not self.resolver.is_working(_PROBE_SECONDS)
        return found._replace(is_blind=True) if is_our_fault else found


def inquiry_into(
    claims: Claims, origin: Origin, envelope_sender: str, wanted: Collection[Finding], name_servers: Sequence[Address]
) -> Inquiry:
    """With the checks that could show one of the `wanted` findings."""
    checks = []
    if claims.sole_author() is not None:
        by_dkim, by_spf = Finding(origin.claim), Finding(Proof.ALIGNED)
        if origin.claim and by_dkim in wanted:
            signatures = signatures_in(*claims, partial(are_aligned, origin.signer))
            checks += [Check(signature.verifies, by_dkim) for signature in signatures]
        if origin.may_pass_spf(envelope_sender) and by_spf in wanted:
            checks.append(Check(partial(spf_check.passes, origin.client, origin.helo, envelope_sender), by_spf))
    if (by_name := Finding(is_blind=True)) in wanted:
        checks.append(Check(partial(client_name.is_named, origin.client), by_name))
    return Inquiry(checks, _resolver(tuple(name_servers)))


@lru_cache(maxsize=1)  # so that its cache outlasts a new model, and any reload that keeps the name servers
def _resolver(name_servers: tuple[Address, ...]) -> Resolver:
    return Resolver(name_servers)
