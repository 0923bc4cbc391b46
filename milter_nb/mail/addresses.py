"""The addresses and Message-IDs in header fields, as a mail program would find them.

The standard library gives up on fields that spam often has and that mail
programs accept, such as `Shop [Sale] <s@example.org>`.
"""

import re
from functools import lru_cache

from xxhash import xxh3_64_intdigest

from milter_nb.mail.domains import in_ascii

_QUOTED_OR_COMMENT = re.compile(rb'"(?:[^"\\]|\\.){0,1000}+"|\([^()]*+\)', re.DOTALL)
_BRACKETED = re.compile(rb"<([^<>]*+)>")
_WORD = re.compile(rb"[^\s<>\"():;\[\]]+")
_NAME_WORD = re.compile(r"\w+")


def addresses(field: bytes) -> list[str]:
    """In lower case, and without Outlook's single quotes. An address that is only part of a name is none."""
    found = []
    for mailbox in _QUOTED_OR_COMMENT.sub(b" ", field).split(b","):
        words = _WORD.findall(b" ".join(_BRACKETED.findall(mailbox)) or mailbox)
        found += [word.decode(errors="replace").lower().strip("'").rstrip(".") for word in words if b"@" in word]
    return found


@lru_cache(maxsize=256)  # several steps need it of each message
def author_in(from_field: bytes) -> str:
    """Its last address, if it has any."""
    return "".join(addresses(from_field)[-1:])


def domain_of(address: str) -> str:
    return address.rpartition("@")[2]


def message_ids(field: bytes) -> list[bytes]:
    return [b"".join(found.split()) for found in _BRACKETED.findall(field)] or field.split()[:1]


def address_key(address: str) -> int:
    """A number that stands for the address, and fits a database's integer."""
    local, at, domain = address.rpartition("@")
    return xxh3_64_intdigest(f"{local}{at}{in_ascii(domain)}".encode()) >> 1


def sender_key(from_field: bytes) -> int:
    """0 if there is no address."""
    author = author_in(from_field)
    return address_key(author) if author else 0


def display_name(from_field: bytes) -> str:
    """Of a folded field: its words in alphabetical order, so that "Doe, Jo" is "Jo Doe". Empty if it has just one."""
    words = _NAME_WORD.findall(from_field.rpartition(b"<")[0].decode(errors="replace"))
    return " ".join(sorted(words)) if len(words) > 1 else ""
