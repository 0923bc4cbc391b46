"""Which parts of a message a mail program would show (RFC 2045, RFC 2046).

One pass without recursion, and it never raises: a broken part costs only
itself. Past the limits, what is left is read as plain text.
"""

import binascii
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from milter_nb.mail import headers
from milter_nb.mail.headers import Fields
from milter_nb.mail.patterns import run_of
from milter_nb.mail.text import decode

MAX_PARTS = 20_000
#: Lines that start with "--", with each 16 bytes of the parts' headers counting as one more.
MAX_LINES = 500_000
_MAX_ENCODED_BYTES = 16 << 20  # attached messages that must be decoded, which copies them

MESSAGES = ("message/rfc822", "message/global")
_ENCODED = re.compile(rb"base64|quoted-printable")
_FILLER = re.compile(run_of(r"\s*+(?:--|[Cc]ontent-).*+").encode())
_DASH_LINE = re.compile(rb"\n--(.+)")
_TYPE = re.compile(rb"[\w.+-]+/[\w.+-]+")
# RFC 2231 may split a value into numbered sections, and encode each.
_PARAMETER = re.compile(rb"""[;\s](boundary|charset|(?:file)?name)(\*\d*\*?)?\s*=\s*(?:"([^"]*)|([^;\s]*))""", re.I)
_NOT_BASE64 = re.sub(rb"[A-Za-z0-9+/=]", b"", bytes(range(256)))
_PERCENT = re.compile(rb"%(?=[0-9A-Fa-f]{2})")


class Part(NamedTuple):
    """A leaf of the MIME tree. Its bytes stay in `raw` until they are asked for."""

    type: str
    fields: Fields
    raw: bytes
    start: int
    end: int

    @property
    def is_text(self) -> bool:
        attached = self.fields.get(b"content-disposition", b"")[:10].lower() == b"attachment"
        return self.type in ("text/html", "text/plain", "text/enriched", "text/richtext") and not attached

    @property
    def filename(self) -> str:
        name = parameters(self.fields.get(b"content-disposition", b"")).get(b"filename")
        return headers.readable(name or parameters(self.fields.get(b"content-type", b"")).get(b"name", b""))

    def opening(self, size: int) -> "Part":
        return self if self.end - self.start <= size else self._replace(end=self.start + size)

    def content(self) -> bytes:
        data = self.raw[self.start : self.end]
        encoding = _encoding(self.fields)
        if b"base64" in encoding:
            return _from_base64(data)
        return binascii.a2b_qp(data) if b"quoted-printable" in encoding else data

    def text(self) -> str:
        return decode(self.content(), charset(self.fields))


class Body(NamedTuple):
    shown: list[Part]
    #: Alternatives and resources that a mail program passes over.
    spare: list[Part]
    over_limit: bool


def walk(raw: bytes, fields: Fields, start: int, *, open_messages: bool = True) -> Body:
    """The leaves of the message whose header `fields` end at `start`. An attached message may be left as one leaf."""
    kind = type_of(fields)
    if not kind.startswith(("multipart/", "message/")):
        return Body([Part(kind, fields, raw, start, len(raw))], [], False)
    shared = _Shared(open_messages)
    return Body(_Walk(raw, shared).run(fields, start), shared.spare, shared.spent)


@lru_cache(maxsize=64)
def parameters(value: bytes) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for name, section, quoted, bare in _PARAMETER.findall(value):
        name, text = name.lower(), quoted or bare
        if section.endswith(b"*"):
            text = binascii.a2b_qp(_PERCENT.sub(b"=", text.split(b"'", 2)[-1]))
        if section.strip(b"*0"):
            found[name] = found.get(name, b"") + text
        else:
            found.setdefault(name, text)
    return found


def charset(fields: Fields) -> str:
    return parameters(fields.get(b"content-type", b"")).get(b"charset", b"").decode("latin-1").lower()


def type_of(fields: Fields, default: str = "text/plain") -> str:
    found = _TYPE.search(fields.get(b"content-type", b""))
    return found[0].decode().lower() if found else default


def _encoding(fields: Fields) -> bytes:
    return fields.get(b"content-transfer-encoding", b"").lower()


def _from_base64(data: bytes) -> bytes:
    """As lenient as mail programs: stray characters, wrong padding, several streams joined."""
    *runs, last = data.translate(None, _NOT_BASE64).split(b"=", MAX_PARTS)
    if runs and b" " in data[data.rfind(b"=") :].rstrip():
        last = b""  # a mailing list's footer, not a further stream
    return b"".join(
        binascii.a2b_base64(run[: len(run) - (len(run) % 4 == 1)] + b"==")
        for run in (*runs, last.replace(b"=", b""))
        if run
    )


@dataclass(slots=True)
class _Shared:
    """What the walk of a message shares with the walks of encoded messages inside it."""

    open_messages: bool
    spare: list[Part] = field(default_factory=list)
    parts: int = MAX_PARTS
    lines: int = MAX_LINES
    encoded_bytes: int = _MAX_ENCODED_BYTES

    @property
    def spent(self) -> bool:
        return self.parts <= 0 or self.lines <= 0


@dataclass(slots=True)
class _Multipart:
    type: str
    boundary: bytes
    start: int
    #: The depth of an enclosing multipart with the same boundary, or 0.
    masks: int
    #: The leaves under each child, and whether they hold HTML (2), other text (1) or neither.
    children: list[tuple[int, list[Part]]] = field(default_factory=list)


class _Walk:
    def __init__(self, raw: bytes, shared: _Shared, level: int = 0) -> None:
        self.raw, self.shared, self.level = raw, shared, level
        self.open = [_Multipart("multipart/mixed", b"", 0, 0)]
        self.depths: dict[bytes, int] = {}

    def run(self, fields: Fields, body: int) -> list[Part]:
        raw, position = self.raw, body
        leaf = self._enter(fields, body, "text/plain")
        while True:
            end, position, depth, closing = self._delimiter(position)
            if leaf:
                self._add(leaf._replace(end=max(end, leaf.start)))
            while len(self.open) - 1 > depth - closing:
                self._close(end)
            if not depth:
                break
            leaf = None
            if not closing:
                digest = self.open[-1].type == "multipart/digest"
                leaf = self._enter(*self._head(position), "message/rfc822" if digest else "text/plain")
        leaves = [part for _, parts in self.open[0].children for part in parts]
        if end < len(raw) and (filler := _FILLER.match(raw, end)):
            leaves.append(Part("text/plain", {}, raw, filler.end(), len(raw)))
        return leaves

    def _opens(self, kind: str) -> bool:
        return kind in MESSAGES and self.shared.open_messages

    def _head(self, start: int) -> tuple[Fields, int]:
        fields, body = headers.split(self.raw, start)
        self.shared.lines -= (body - start) // 16
        return fields, body

    def _enter(self, fields: Fields, body: int, default: str) -> Part | None:
        """Open a multipart, or return the leaf that starts here with its end still unknown."""
        kind = type_of(fields, default)
        self.shared.parts -= 1
        while self._opens(kind) and not _ENCODED.search(_encoding(fields)) and not self.shared.spent:
            fields, body = self._head(body)
            kind = type_of(fields)
            self.shared.parts -= 1
        if not kind.startswith("multipart/"):
            return Part(kind, fields, self.raw, body, body)
        boundary = parameters(fields[b"content-type"]).get(b"boundary", b"").rstrip()
        if not boundary and (first := _DASH_LINE.search(self.raw, body - 1, body + 1000)):
            boundary = first[1].rstrip()
        self.open.append(_Multipart(kind, boundary, body, self.depths.get(boundary, 0)))
        self.depths[boundary] = len(self.open) - 1
        return None

    def _delimiter(self, position: int) -> tuple[int, int, int, bool]:
        """Where the next delimiter starts and ends, its multipart's depth, and whether it closes it.

        Depth 0 means that there is none, or that a limit was reached there.
        """
        raw, shared, depths = self.raw, self.shared, self.depths
        while not shared.spent:
            end = raw.find(b"\n--", max(0, position - 1))
            if end < 0:
                return len(raw), len(raw), 0, False
            position = raw.find(b"\n", end + 1) + 1 or len(raw)
            shared.lines -= 1
            line = raw[end + 3 : position].rstrip()
            if depth := depths.get(line):
                return end, position, depth, False
            if line.endswith(b"--") and (depth := depths.get(line[:-2])):
                return end, position, depth, True
        return position, position, 0, False

    def _add(self, leaf: Part) -> None:
        leaves, size = [leaf], leaf.end - leaf.start
        if self._opens(leaf.type) and self.level < 8 and size <= self.shared.encoded_bytes:
            self.shared.encoded_bytes -= size
            inner = leaf.content()
            leaves = _Walk(inner, self.shared, self.level + 1).run(*headers.split(inner))
        rank = max((part.is_text * (1 + (part.type == "text/html")) for part in leaves), default=0)
        self.open[-1].children.append((rank, leaves))

    def _close(self, end: int) -> None:
        done = self.open.pop()
        self.depths[done.boundary] = done.masks
        if not done.children:
            self._add(Part("text/plain", {}, self.raw, done.start, end))
            return
        best = max(rank for rank, _ in done.children)
        if done.type == "multipart/alternative":
            # RFC 2046 section 5.1.4: the last form that can be displayed is the one shown.
            shown = [child for child in done.children if child[0] == best][-1]
            self.shared.spare += [part for child in done.children if child is not shown for part in child[1]]
            done.children = [shown]
        elif done.type == "multipart/related" and done.children[0][0]:
            # RFC 2387: the first part is displayed, and the others only serve it.
            best, serving = done.children[0][0], [part for _, parts in done.children[1:] for part in parts]
            self.shared.spare += [part for part in serving if part.is_text]
            self.shared.lines -= len(serving)
            done.children[1:] = [(0, [part for part in serving if not part.is_text])]
        leaves = done.children[0][1]
        for _, more in done.children[1:]:
            leaves += more
        self.open[-1].children.append((best, leaves))
