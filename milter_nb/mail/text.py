"""Text as it is displayed, whatever charset it came in."""

import re
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING
from unicodedata import bidirectional

from turbohtml.detect import detect, normalize

from milter_nb.mail.patterns import run_of

if TYPE_CHECKING:
    import regex

#: Labels that say nothing, since senders put them on UTF-8 too.
_NO_LABEL = ("", "us-ascii", "ascii")
#: Mail programs decode these, though browsers refuse to. Every other label means what it means to a browser.
_MAIL_ONLY = ("utf-7", "unicode-1-1-utf-7", "iso-2022-kr", "hz-gb-2312")

_CONTROLS = bytes([*range(9), *range(14, 32), 127])
_BLANKS = bytes.maketrans(b"\t\n\v\f\r", b" " * 5)
_SPACES = re.compile(b"  +")
_ARMOUR = re.compile(
    r"-----BEGIN PGP [A-Z ]{1,20}-----[\s>]*+"
    + run_of(r"(?:Version|Comment|Hash|Charset): .{0,80}\n[\s>]*+")
    + run_of(r"[A-Za-z0-9+/=]{40,}+[\s>]*+")
    + r"(?:(?:[A-Za-z0-9+/=]++[\s>]*+){0,2}-----END PGP [A-Z ]{1,20}-----)?"
)
RIGHT_TO_LEFT_OVERRIDE = "\u202e"
_OVERRIDDEN = re.compile("\u202e([^\u202c\n]*+)")  # until it is popped, or its paragraph ends (Unicode UAX 9)
_CHUNK_CHARS = 1 << 14  # normalised at a time, because that can make a text 18 times as long
_ASCII, _CONTINUATION_BYTES = bytes(range(0x80)), bytes(range(0x80, 0xC0))
_FEW_KINDS = 8  # of invisible character; up to so many are quicker to remove one kind at a time


def decode(data: bytes, label: str = "") -> str:
    if label not in _NO_LABEL:
        with suppress(LookupError, ValueError):
            return data.decode(label if label in _MAIL_ONLY else f"whatwg-{label}", "replace")
    return data.decode(detect(data).codec or "utf-8", "replace")


def visible(text: str, limit: int) -> bytes:
    """The first `limit` bytes of what shows, as UTF-8 with single spaces.

    The bound applies after blanks are dropped, so they cannot use it up.
    """
    if "BEGIN PGP " in text:
        text = _ARMOUR.sub(" ", text)
    if RIGHT_TO_LEFT_OVERRIDE in text:
        text = _OVERRIDDEN.sub(lambda found: reversed_on_display(found[1]), text)
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # often all that keeps a page from being plain ASCII
    shown = b""
    for start in range(0, len(text), _CHUNK_CHARS):
        chunk = text[start : start + _CHUNK_CHARS]
        if not chunk.isascii():
            chunk = _without_invisible(normalize("NFKC", chunk))
        more = _SPACES.sub(b" ", chunk.encode("utf-8", "ignore").translate(_BLANKS, _CONTROLS))
        shown += more.lstrip() if not shown or shown.endswith(b" ") else more
        if len(shown) >= limit:
            break
    return first_bytes(shown, limit).rstrip()


def reversed_on_display(text: str) -> str:
    """The reading order of text that is forced to run from right to left. Hebrew and Arabic do so anyway."""
    return text if any(bidirectional(char) in ("R", "AL") for char in text[:100]) else text[::-1]


def first_bytes(text: bytes, limit: int) -> bytes:
    """At most `limit` bytes of UTF-8, ending on a whole character."""
    while limit < len(text) and text[limit] in _CONTINUATION_BYTES:
        limit -= 1
    return text[:limit]


def last_bytes(text: bytes, limit: int) -> bytes:
    return text[-limit:].lstrip(_CONTINUATION_BYTES)


def edges(text: bytes, start: int, end: int) -> bytes:
    """So many bytes of its start and of its end."""
    return text if len(text) <= start + end else b"%s %s" % (first_bytes(text, start), last_bytes(text, end))


def beyond_ascii(text: bytes) -> str:
    """The other characters of UTF-8 text. They are mostly few, and so far quicker to search than the whole."""
    return text.translate(None, _ASCII).decode()


def _without_invisible(text: str) -> str:
    kinds = set(_invisible().findall(beyond_ascii(text.encode("utf-8", "ignore"))))
    if len(kinds) > _FEW_KINDS:
        return _invisible().sub("", text)
    for char in kinds:
        text = text.replace(char, "")
    return text


@cache
def _invisible() -> "regex.Pattern[str]":
    """Characters that take no space, accents that fit no letter, Braille's blank, and what stands for a bad byte."""
    import regex  # here, since much mail is plain ASCII

    return regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Block=Combining_Diacritical_Marks}\u2800\ufffd]")
