"""The administrator's lists of networks and senders."""

import ipaddress
from collections.abc import Sequence

from milter_nb.config.values import Network
from milter_nb.mail.addresses import domain_of


def is_within(client: str, networks: Sequence[Network]) -> bool:
    if not networks or not client:
        return False
    address = ipaddress.ip_address(client)
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in network for network in networks)


def is_listed(address: str, entries: Sequence[str]) -> bool:
    """An entry is an address, or a domain without its subdomains."""
    address = address.lower()
    return "@" in address and (address in entries or domain_of(address) in entries)
