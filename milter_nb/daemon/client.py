"""The MTA's side of the milter protocol, for `doctor`, the demo, the tests and the benchmarks."""

import re
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from milter_nb.config.values import Address

# By event: the bit with which a milter declines it, and the bit with which it promises no reply.
_EVENTS = {
    b"C": (0x1, 0x1000), b"H": (0x2, 0x2000), b"M": (0x4, 0x4000), b"R": (0x8, 0x8000),
    b"T": (0x200, 0x10000), b"L": (0x20, 0x80), b"N": (0x40, 0x40000), b"B": (0x10, 0x80000), b"E": (0, 0),
}  # fmt: skip
_CHUNK = 65535
_OFFERED = struct.pack("!III", 6, 0x1FF, 0xFFFFF)


class Answer(NamedTuple):
    #: The SMTP reply if the message was refused.
    refusal: str | None
    headers: dict[str, str]
    #: Headers changed, or deleted if the value is empty: name, index, value.
    changes: list[tuple[str, int, str]]
    quarantined: bool


def dial(address: Address, timeout: float) -> socket.socket:
    if not address.is_unix:
        return socket.create_connection(address, timeout)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        connection.connect(address.host)
    except OSError:
        connection.close()
        raise
    return connection


class Client:
    """One SMTP session's worth of milter traffic. Any failure is an OSError."""

    def __init__(self, address: Address, peer: str = "192.0.2.1", port: int = 40000, timeout: float = 30) -> None:
        self._socket = dial(address, timeout)
        self._replies = self._socket.makefile("rb")
        self._edits: list[tuple[bytes, bytes]] = []
        self._unsent = [_frame(b"O", _OFFERED)]
        self._options = struct.unpack_from("!III", self._exchange()[1])[2]
        family = b"6" if ":" in peer else b"4"
        self._event(b"C", b"[%s]\0%s%s%s\0" % (peer.encode(), family, struct.pack("!H", port), peer.encode()))
        self._event(b"H", b"client.example.org\0")

    def send(
        self, raw: bytes, recipients: Sequence[str] = ("ada@example.org",), sender: str = "", login: str = ""
    ) -> Answer:
        self.begin(raw, recipients, sender, login)
        return self.finish()

    def begin(
        self, raw: bytes, recipients: Sequence[str] = ("ada@example.org",), sender: str = "", login: str = ""
    ) -> None:
        """All of a message but its end."""
        self._edits = []
        self._event(b"M", f"<{sender}>\0".encode(), f"{{auth_authen}}\0{login}\0".encode() if login else b"")
        for recipient in recipients:
            self._event(b"R", f"<{recipient}>\0".encode())
        self._event(b"T")
        head, _, body = raw.replace(b"\r\n", b"\n").partition(b"\n\n")
        for field in re.split(rb"\n(?![ \t])", head):
            name, colon, value = field.partition(b"\0")[0].partition(b":")
            if colon:
                self._event(b"L", b"%s\0%s\0" % (name.rstrip(), value.removeprefix(b" ")[:60_000]))
        self._event(b"N")
        body = body.replace(b"\n", b"\r\n")
        for start in range(0, len(body), _CHUNK):
            self._event(b"B", body[start : start + _CHUNK])
        self._flush()

    def finish(self) -> Answer:
        command, reply = self._event(b"E")
        self._unsent.append(_frame(b"A"))
        headers, changes = {}, []
        for edit, data in self._edits:
            name, value, *_ = [*data[4 * (edit != b"h") :].decode(errors="replace").split("\0"), ""]
            if edit in b"hi":
                headers[name] = value
            elif edit == b"m":
                changes.append((name, int.from_bytes(data[:4]), value))
        refusal = None if command in b"ca" else reply.rstrip(b"\0").decode(errors="replace")
        return Answer(refusal, headers, changes, any(edit == b"q" for edit, _ in self._edits))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._unsent.append(_frame(b"Q"))
        with suppress(OSError), self._socket, self._replies:
            self._flush()

    def _event(self, event: bytes, data: bytes = b"", macros: bytes = b"") -> tuple[bytes, bytes]:
        declined, unanswered = _EVENTS[event]
        if self._options & declined:
            return b"c", b""
        self._unsent += [_frame(b"D", event + (macros or b"i\0TEST\0")), _frame(event, data)]
        if self._options & unanswered:
            return b"c", b""
        while (reply := self._exchange())[0] not in b"cardtys":
            self._edits.append(reply)
        return reply

    def _flush(self) -> None:
        if self._unsent:
            unsent, self._unsent = self._unsent, []
            self._socket.sendall(b"".join(unsent))

    def _exchange(self) -> tuple[bytes, bytes]:
        self._flush()
        size = int.from_bytes(self._replies.read(4))
        if not 0 < size <= 2 * _CHUNK or len(data := self._replies.read(size)) < size:
            raise ConnectionError("no milter's answer came")
        return data[:1], data[1:]


def _frame(command: bytes, data: bytes = b"") -> bytes:
    return struct.pack("!I", len(data) + 1) + command + data
