"""Whether a client has a name after all. An MTA whose lookups are off says of every client that it has none."""

from ipaddress import ip_address

from milter_nb.proof.resolver import Lookup

_MAX_NAMES = 3


def is_named(client: str, lookup: Lookup) -> bool:
    """As the MTAs have it: its reverse record gives a name that leads back to it."""
    address = ip_address(client)
    names = lookup(address.reverse_pointer, "PTR")[:_MAX_NAMES]
    kind = "A" if address.version == 4 else "AAAA"
    return any(ip_address(record) == address for name in names for record in lookup(name, kind))
