"""The administrator's lists of senders."""

from collections.abc import Sequence

from milter_nb.mail.addresses import domain_of


def is_listed(address: str, entries: Sequence[str]) -> bool:
    """An entry is an address, or a domain without its subdomains."""
    address = address.lower()
    return "@" in address and (address in entries or domain_of(address) in entries)
