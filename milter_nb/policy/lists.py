"""Allow and block lists. Anyone can write any sender, so allowing one takes proof. No I/O."""

import ipaddress
import re
from collections.abc import Sequence

from milter_nb.config.settings import Milter
from milter_nb.config.values import Network
from milter_nb.mail.headers import Origin

_COMMENT_OR_QUOTE = re.compile(r'"(?:[^"\\]|\\.)*"?|\((?:[^()\\]|\\.)*\)', re.DOTALL)
_PASS = re.compile(
    r"\s*(?:dmarc\s*=\s*pass\b.*?\sheader\.from|dkim\s*=\s*pass\b.*?\sheader\.d)=([\w.-]+)(?!\S)", re.DOTALL
)


def is_within(client: str, networks: Sequence[Network]) -> bool:
    if not networks or not client:
        return False
    address = ipaddress.ip_address(client)
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in network for network in networks)


def is_allowed(origin: Origin, settings: Milter) -> bool:
    found = authors(origin.values(b"from")) if settings.allowed_senders else []
    if len(found) != 1 or not is_listed(found[0], settings.allowed_senders):
        return False
    return is_proven(found[0], origin.values(b"authentication-results"), settings.authserv_id or "")


def is_blocked(envelope_sender: str, origin: Origin, settings: Milter) -> bool:
    if not settings.blocked_senders:
        return False
    senders = [envelope_sender, *authors(origin.values(b"from"))]
    return any(is_listed(sender, settings.blocked_senders) for sender in senders)


def is_listed(address: str, entries: Sequence[str]) -> bool:
    """An entry is an address, or a domain without its subdomains."""
    address = address.strip("<> ").lower()
    return "@" in address and (address in entries or address.rpartition("@")[2] in entries)


def authors(from_fields: Sequence[str]) -> list[str]:
    from email.utils import getaddresses  # slow to import, and few sites have lists

    return [address.lower() for _, address in getaddresses([field[:300] for field in from_fields[:10]])]


def is_proven(author: str, results: Sequence[str], authserv_id: str) -> bool:
    """Whether our own DKIM or DMARC milter vouched for the author's domain (RFC 8601).

    That milter removes incoming results which claim its name (section 5).
    """
    for field in results:
        server, *verdicts = _COMMENT_OR_QUOTE.sub(" ", field[:4096].lower()).split(";")
        if server.split()[:1] == [authserv_id]:
            domains = {found[1] for found in map(_PASS.match, verdicts) if found}
            if author.rpartition("@")[2] in domains:
                return True
    return False
