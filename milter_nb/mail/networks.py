"""Clients' IP addresses."""

from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Network = IPv4Network | IPv6Network

#: No sender on the internet has one of these. They are a site's own hosts, or a container's gateway.
_INTERNAL = [
    ip_network(text)
    for text in (
        "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16",
        "::/127", "fc00::/7", "fe80::/10",
    )
]  # fmt: skip
_KEPT = 4096  # addresses, since most mail comes from few


@lru_cache(maxsize=_KEPT)
def _parsed(client: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(client)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_within(client: str, networks: Sequence[Network]) -> bool:
    address = _parsed(client) if networks else None
    return address is not None and any(address in network for network in networks)


def is_loopback(client: str) -> bool:
    address = _parsed(client)
    return address is not None and address.is_loopback


@lru_cache(maxsize=_KEPT)
def public_network(client: str) -> str:
    """What stands for its /24 or /48, which one firm mostly has to itself. Empty unless it is on the internet."""
    address = _parsed(client)
    if address is None or is_within(client, _INTERNAL):
        return ""
    return address.packed[: 3 if address.version == 4 else 6].hex()
