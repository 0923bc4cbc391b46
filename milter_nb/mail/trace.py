"""Who handed a message to this site, by the Received fields that our own servers wrote (RFC 5321 section 4.4).

Each server puts its field on top, so the sender can have written any below the
first that names an outside client. Nothing below that is ever read, and a field
of an unknown form ends the search.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from milter_nb.mail import headers, networks
from milter_nb.mail.headers import Head
from milter_nb.mail.networks import Network

#: In the place of a client's name, if the lookup got no answer.
NAME_UNKNOWN = "?"

_FIELD_BYTES = 2000
_ADDRESS = r"\[(?:IPv6:)?(?P<address>[\da-fA-F:.]{3,45})\](?::\d+)?"
# from HELO (NAME [ADDRESS]). For no name, Postfix writes "unknown" and Sendmail nothing.
# Sendmail may put the user that ident gave before the name.
_POSTFIX_OR_SENDMAIL = re.compile(
    rf"from (?P<helo>\S+) \((?:\S*@)?(?:(?P<name>[\w.-]+) ?)?{_ADDRESS}(?P<forged> \(may be forged\))?\)"
)
# Exim leaves out a HELO that is the client's name.
_EXIM_NAMED = re.compile(rf"from (?P<name>[\w.-]+) \({_ADDRESS}(?: helo=(?P<helo>[^\s)]+))?[ )]")
_EXIM_NAMELESS = re.compile(rf"from {_ADDRESS} (?:\((?:port=\d+ ?)?(?:helo=(?P<helo>[^\s)]+))?[ )]|by )")
_BY_EXIM = re.compile(r" by \S+ with [^;<]{0,200}\(Exim ")
# Dovecot's or Cyrus's LMTP, or fetchmail, which come after the last MTA.
_DELIVERY = re.compile(
    r"from \S+ (?:\(?\[[^]]*\]\)? )?(?:\(using TLS[^)]*\)\) )?by \S+ (?:\([^()]*\) )?with (?:LMTP|POP3|IMAP)"
)
_SUBMISSION = ("by ", "(from ")  # sendmail(1), with Postfix and with Sendmail
_EXIM_SUBMISSION = re.compile(r"from \S+ by \S+ with ")
_SERVER = re.compile(r"(?:^| )by (\S+)")
_LOGIN = re.compile(r" with (?:E|UTF8)SMTPS?A\b", re.I)  # RFC 3848
_RECIPIENT = re.compile(r" for <?([^\s<>;]+@[\w.-]+)")


class Hop(NamedTuple):
    """One client's connection to one of our servers. It is all empty if nothing is known of that."""

    address: str = ""
    #: Only one that leads back to the address.
    name: str = ""
    helo: str = ""
    #: One of the envelope's.
    recipient: str = ""


def first_hop(raw: bytes, head: Head, relays: Sequence[Network]) -> Hop:
    """The newest hop that is not from one of our `relays`."""
    filtering_server = None
    for field in _fields(raw, head):
        if _DELIVERY.match(field):
            continue
        hop, server = _hop_in(field), _server_in(field)
        if hop and networks.is_within(hop.address, relays):
            filtering_server = None
        elif _is_from_a_filter(field, hop, filtering_server or server):
            filtering_server = filtering_server or server
        else:
            is_ours = filtering_server in (None, server)
            return hop if hop and is_ours and not _LOGIN.search(field) else Hop()
    return Hop()


def _fields(raw: bytes, head: Head) -> Iterator[str]:
    for value in headers.each_value(raw, head, b"received"):
        yield b" ".join(value[:_FIELD_BYTES].split()).decode("latin-1")


def _hop_in(field: str) -> Hop | None:
    forms = (_EXIM_NAMED, _EXIM_NAMELESS) if "(Exim " in field and _BY_EXIM.search(field) else (_POSTFIX_OR_SENDMAIL,)
    for form in forms:
        if found := form.match(field):
            parts, recipient = found.groupdict(""), _RECIPIENT.search(field)
            name = "" if parts.get("forged") or parts.get("name") == "unknown" else parts.get("name", "")
            return Hop(parts["address"], name, parts["helo"], recipient[1] if recipient else "")
    return None


def _server_in(field: str) -> str:
    found = _SERVER.search(field)
    return found[1] if found else ""


def _is_from_a_filter(field: str, hop: Hop | None, server: str) -> bool:
    """A content filter, such as amavis or spamc, gives the message back to the server that received it."""
    if hop is None:
        return field.startswith(_SUBMISSION) or bool(_EXIM_SUBMISSION.match(field))
    return networks.is_loopback(hop.address) and (hop.helo or hop.name) in (server, "localhost")
