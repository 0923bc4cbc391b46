"""Text as it is displayed, whatever charset and Unicode disguise it came in."""

import re

from turbohtml.detect import detect, normalize

from milter_nb.mail.patterns import run_of

# Their bytes pass for ASCII, so only the label gives them away.
_SEVEN_BIT = {"utf-7", "unicode-1-1-utf-7", "iso-2022-kr", "hz-gb-2312"}
# Labels that senders put on anything.
_CARELESS = {"us-ascii", "iso-8859-1", "windows-1252", "latin1"}
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}")
_ESCAPE = 0x1B
_TELLING = re.compile(rb"[\x80-\xff\x1b]")
_SNIFF_BYTES, _MAX_SNIFF_BYTES = 1000, 1 << 16

# Characters that take no space, the blanks used as filler, stray accents and bad bytes.
_INVISIBLE = re.compile(
    "[\u00ad\u0300-\u036f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\ufffd\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_CONTROLS = bytes([*range(9), *range(14, 32), 127])
_BLANKS = bytes.maketrans(b"\t\n\v\f\r", b" " * 5)
_SPACES = re.compile(b"  +")
_ARMOUR = re.compile(
    r"-----BEGIN PGP [A-Z ]{1,20}-----[\s>]*+"
    + run_of(r"(?:Version|Comment|Hash|Charset): .{0,80}\n[\s>]*+")
    + run_of(r"[A-Za-z0-9+/=]{40,}+[\s>]*+")
    + r"(?:(?:[A-Za-z0-9+/=]++[\s>]*+){0,2}-----END PGP [A-Z ]{1,20}-----)?"
)
_CHUNK = 1 << 14


def decode(data: bytes, label: str = "") -> str:
    """Decode with the declared charset, unless the bytes plainly contradict it."""
    if label in _SEVEN_BIT and data.isascii():
        return data.decode(label, "replace")
    wide = label.startswith("utf-16") and 0 in data
    if not wide and not (_ESCAPE in data and b"\x1b$" in data):  # the start of ISO-2022-JP
        text = data.decode("utf-8", "replace")
        if _mostly_valid(text):
            return text
    if label not in _CARELESS or not _NOT_WESTERN.search(data):
        try:
            text = data.decode(f"whatwg-{'utf-16be' if wide and not data[0] else label}")
            if _mostly_valid(text) and "\x1b$" not in text:
                return text
        except (LookupError, ValueError):
            pass
    first = found.start() if (found := _TELLING.search(data)) else 0
    # To the end of a line, since half a character would rule out the right charset.
    last = data.find(b"\n", first + _SNIFF_BYTES, first + _MAX_SNIFF_BYTES) + 1 or first + _MAX_SNIFF_BYTES
    return data.decode(detect(data[max(0, first - 20) : last]).codec or "utf-8", "replace")


def _mostly_valid(text: str) -> bool:
    # One bad byte must not be enough to have a whole part misread.
    if "\ufffd" not in text:
        return True
    return 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))


def visible(text: str, limit: int) -> bytes:
    """The first `limit` bytes of what shows, as UTF-8 with single spaces.

    The bound applies after blanks are dropped, so padding cannot use it up.
    """
    if "BEGIN PGP " in text:
        text = _ARMOUR.sub(" ", text)
    shown = b""
    start, step = 0, limit + limit // 4
    while start < len(text) and len(shown) < limit:
        chunk = text[start : start + step]
        if not chunk.isascii():
            chunk = _INVISIBLE.sub("", normalize("NFKC", chunk))
        shown = _SPACES.sub(b" ", shown + chunk.encode("utf-8", "ignore").translate(_BLANKS, _CONTROLS)).lstrip()
        start, step = start + step, _CHUNK
    return clip(shown, limit).rstrip()


def clip(text: bytes, limit: int) -> bytes:
    """At most `limit` bytes of UTF-8, ending on a whole character."""
    while limit < len(text) and text[limit] & 0xC0 == 0x80:
        limit -= 1
    return text[:limit]


def fold(text: bytes) -> bytes:
    """UTF-8 text without letter case."""
    return text.lower() if text.isascii() else text.decode().casefold().encode()
