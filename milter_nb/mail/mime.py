"""Which parts of a message a mail program would show (RFC 2045, RFC 2046).

It takes one pass, and never raises: a broken part costs only itself.
Past the limits, what is left is read as plain text.
"""

import binascii
import re
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from milter_nb.mail import headers
from milter_nb.mail.headers import Fields, Head
from milter_nb.mail.patterns import run_of
from milter_nb.mail.text import decode

# Each limit is far above real mail, and keeps the walk to a fraction of a second.
MAX_PARTS = 20_000
#: Lines that start with "--". The parts' headers count too, by their length.
MAX_LINES, _HEADER_BYTES_A_LINE = 500_000, 16
# Attached messages that must be decoded, which copies them.
_MAX_ENCODED_BYTES, _MAX_ENCODED_LEVELS = 16 << 20, 8
_PREAMBLE_BYTES = 1000  # how far a boundary is looked for, where the header names none

MESSAGES = ("message/rfc822", "message/global")
# Blank lines, boundaries and part headers.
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
    def size(self) -> int:
        return self.end - self.start

    @property
    def is_text(self) -> bool:
        """Whether it is shown as text. Any unknown kind of text is shown as plain (RFC 2046 section 4.1.4)."""
        return self.type.startswith("text/") and not self.is_attached_text

    @property
    def is_attached_text(self) -> bool:
        disposition = self.fields.get(b"content-disposition", b"")
        return self.type.startswith("text/") and disposition.lower().startswith(b"attachment")

    @property
    def filename(self) -> str:
        name = parameters(self.fields.get(b"content-disposition", b"")).get(b"filename")
        return headers.readable(name or parameters(self.fields.get(b"content-type", b"")).get(b"name", b""))

    def opening(self, size: int) -> "Part":
        """Cut at the end of a line if there is one, so as not to split a character."""
        if self.size <= size:
            return self
        return self._replace(
            end=self.raw.rfind(b"\n", self.start + size // 2, self.start + size) + 1 or self.start + size
        )

    def ending(self, size: int) -> "Part":
        if self.size <= size:
            return self
        return self._replace(start=self.raw.find(b"\n", self.end - size, self.end - size // 2) + 1 or self.end - size)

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
    #: The alternatives that a mail program passes over.
    spare: list[Part]
    over_limit: bool


def walk(raw: bytes, head: Head, *, open_messages: bool = True) -> Body:
    """The leaves of a message. Without `open_messages`, an attached message stays one leaf."""
    kind = type_of(head.fields)
    if not kind.startswith(("multipart/", "message/")):
        return Body([Part(kind, head.fields, raw, head.body, len(raw))], [], over_limit=False)
    walker = _Walk(raw, _Budget(), _MAX_ENCODED_LEVELS if open_messages else 0)
    return Body(walker.run(head), walker.spare, walker.budget.spent)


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


def _is_encoded(fields: Fields) -> bool:
    return b"base64" in _encoding(fields) or b"quoted-printable" in _encoding(fields)


def _from_base64(data: bytes) -> bytes:
    """As lenient as mail programs: stray characters, wrong padding, several streams joined."""
    *runs, last = data.translate(None, _NOT_BASE64).split(b"=", MAX_PARTS)
    if runs and b" " in data[data.rfind(b"=") :].rstrip():
        last = b""  # a mailing list's footer, not a further stream
    # One character alone encodes no byte, and surplus padding does no harm.
    streams = [run[:-1] if len(run) % 4 == 1 else run for run in (*runs, last.replace(b"=", b"")) if run]
    return b"".join(binascii.a2b_base64(stream + b"==") for stream in streams)


class _Richness(IntEnum):
    """Of alternatives, a mail program shows the richest."""

    NO_TEXT = 0
    PLAIN_TEXT = 1
    HTML = 2

    @classmethod
    def of(cls, leaves: list[Part]) -> "_Richness":
        types = {part.type for part in leaves if part.is_text} - {"text/calendar"}
        return cls.HTML if "text/html" in types else cls.PLAIN_TEXT if types else cls.NO_TEXT


class _Branch(NamedTuple):
    """One part of a multipart, with the leaves under it that are shown."""

    richness: _Richness
    leaves: list[Part]


class _Delimiter(NamedTuple):
    """A line that starts a multipart's next part, or closes the multipart."""

    start: int
    end: int
    #: How many multiparts are open up to its own. It is 0 at the end of the message, or where a limit was reached.
    depth: int = 0
    closes: bool = False


@dataclass(slots=True)
class _Budget:
    """What is left of the limits. The walks of encoded messages inside a message draw on the same."""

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
    shadowed_depth: int = 0
    children: list[_Branch] = field(default_factory=list)


class _Walk:
    def __init__(self, raw: bytes, budget: _Budget, levels_left: int) -> None:
        """`levels_left` is how deep encoded messages may still be nested. At 0, no attached message is opened."""
        self.raw, self.budget, self.levels_left = raw, budget, levels_left
        self.spare: list[Part] = []
        #: The multiparts that are open, under a root that stands for the whole message.
        self.open = [_Multipart("multipart/mixed", b"", 0)]
        self.depths: dict[bytes, int] = {}

    def run(self, head: Head) -> list[Part]:
        """The leaves that are shown."""
        leaf, position = self._enter(head, "text/plain"), head.body
        while True:
            delimiter = self._next_delimiter(position)
            position = delimiter.end
            if leaf:
                self._add(leaf._replace(end=max(delimiter.start, leaf.start)))
            staying_open = delimiter.depth - 1 if delimiter.closes else delimiter.depth
            while len(self.open) > 1 + staying_open:
                self._close(delimiter.start)
            if not delimiter.depth:
                break
            default = "message/rfc822" if self.open[-1].type == "multipart/digest" else "text/plain"
            leaf = None if delimiter.closes else self._enter(self._head(position), default)
        leaves = [part for child in self.open[0].children for part in child.leaves]
        if position < len(self.raw) and (filler := _FILLER.match(self.raw, position)):  # a limit was reached
            leaves.append(Part("text/plain", {}, self.raw, filler.end(), len(self.raw)))
        return leaves

    def _head(self, start: int) -> Head:
        head = headers.split(self.raw, start)
        self.budget.lines -= (head.body - start) // _HEADER_BYTES_A_LINE
        return head

    def _enter(self, head: Head, default_type: str) -> Part | None:
        """Open a multipart, or return the leaf that starts here, with its end still unknown."""
        kind = type_of(head.fields, default_type)
        self.budget.parts -= 1
        while kind in MESSAGES and self.levels_left and not _is_encoded(head.fields) and not self.budget.spent:
            head = self._head(head.body)
            kind = type_of(head.fields)
            self.budget.parts -= 1
        if not kind.startswith("multipart/"):
            return Part(kind, head.fields, self.raw, head.body, head.body)
        boundary = parameters(head.fields[b"content-type"]).get(b"boundary", b"").rstrip()
        if not boundary and (first := _DASH_LINE.search(self.raw, head.body - 1, head.body + _PREAMBLE_BYTES)):
            boundary = first[1].rstrip()
        self.open.append(_Multipart(kind, boundary, head.body, self.depths.get(boundary, 0)))
        self.depths[boundary] = len(self.open) - 1
        return None

    def _next_delimiter(self, position: int) -> _Delimiter:
        raw = self.raw
        while not self.budget.spent:
            start = raw.find(b"\n--", max(0, position - 1))
            if start < 0:
                return _Delimiter(len(raw), len(raw))
            position = raw.find(b"\n", start + 1) + 1 or len(raw)
            self.budget.lines -= 1
            boundary = raw[start + len(b"\n--") : position].rstrip()
            if depth := self.depths.get(boundary):
                return _Delimiter(start, position, depth)
            if boundary.endswith(b"--") and (depth := self.depths.get(boundary.removesuffix(b"--"))):
                return _Delimiter(start, position, depth, closes=True)
        return _Delimiter(position, position)

    def _add(self, leaf: Part) -> None:
        leaves, size = [leaf], leaf.size
        if leaf.type in MESSAGES and self.levels_left and size <= self.budget.encoded_bytes:
            self.budget.encoded_bytes -= size
            inner = _Walk(leaf.content(), self.budget, self.levels_left - 1)
            leaves = inner.run(headers.split(inner.raw))
            self.spare += inner.spare
        self.open[-1].children.append(_Branch(_Richness.of(leaves), leaves))

    def _close(self, end: int) -> None:
        done = self.open.pop()
        self.depths[done.boundary] = done.shadowed_depth
        if not done.children:  # its boundary never came, so mail programs show it as text
            self._add(Part("text/plain", {}, self.raw, done.start, end))
            return
        first, *rest = done.children
        richest = max(child.richness for child in done.children)
        if done.type == "multipart/alternative":
            # RFC 2046 section 5.1.4: the last form that can be displayed is the one shown.
            shown = [child for child in done.children if child.richness == richest][-1]
            self.spare += [part for child in done.children if child is not shown for part in child.leaves]
        else:
            for child in rest:
                self.budget.lines -= len(child.leaves)
                first.leaves.extend(child.leaves)
            shown = _Branch(richest, first.leaves)
        self.open[-1].children.append(shown)
