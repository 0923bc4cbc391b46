"""The administrator's lists of senders."""

from collections.abc import Set

from milter_nb.mail.domains import in_ascii

_MAX_LABELS = 127  # of a domain (RFC 1035 section 2.3.4)


def is_listed(address: str, entries: Set[str]) -> bool:
    """An entry is an address, a domain without its subdomains, or `*.` and a domain for its subdomains alone."""
    user, at, domain = address.lower().rpartition("@")
    if not (at and entries):
        return False
    domain = in_ascii(domain.rstrip("."))
    labels = domain.rsplit(".", _MAX_LABELS)
    parents = (".".join(["*", *labels[start:]]) for start in range(1, len(labels)))
    return not entries.isdisjoint([f"{user}@{domain}", domain, *parents])
