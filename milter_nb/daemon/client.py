"""The MTA's side of the milter protocol, for `doctor`, the demo, the tests and the benchmarks."""

import re
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from milter_nb.config.values import Address
from milter_nb.mail.trace import NAME_UNKNOWN


class _Event(NamedTuple):
    """A command to the milter, as in libmilter's mfdef.h."""

    code: bytes
    #: The option with which a milter declines it, and the one with which it promises no reply.
    declined: int = 0
    unanswered: int = 0


_CONNECT, _HELO = _Event(b"C", 0x1, 0x1000), _Event(b"H", 0x2, 0x2000)
_MAIL, _RECIPIENT, _DATA = _Event(b"M", 0x4, 0x4000), _Event(b"R", 0x8, 0x8000), _Event(b"T", 0x200, 0x10000)
_HEADER, _END_OF_HEADERS = _Event(b"L", 0x20, 0x80), _Event(b"N", 0x40, 0x40000)
_BODY, _END = _Event(b"B", 0x10, 0x80000), _Event(b"E")
_NEGOTIATE, _MACROS, _ABORT, _QUIT = b"O", b"D", b"A", b"Q"
# Replies: those that end an event, those of them that let the message pass, and the edits.
_FINAL, _PASSING, _CONTINUE = b"cardtys", b"ca", b"c"
_ADD_HEADER, _CHANGE_HEADER, _QUARANTINE = b"h", b"m", b"q"
_CHUNK = 65535  # the most that a frame may hold
_HEADER_BYTES = 60_000  # where Postfix cuts a header
_OFFERED = struct.pack("!III", 6, 0x1FF, 0xFFFFF)  # version, actions, options
#: `doctor` gives its test messages this queue id, which keeps them out of the history.
PROBE_ID = "doctor"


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

    def __init__(
        self,
        address: Address,
        peer: str = "192.0.2.1",
        port: int = 40000,
        timeout: float = 30,
        name: str = "",
        helo: str = "client.example.org",
        queue_id: str = "TEST",
    ) -> None:
        """`name` is the peer's, as in mail.trace.Hop."""
        self._socket, self._queue_id = dial(address, timeout), b"i\0%s\0" % queue_id.encode()
        self._replies = self._socket.makefile("rb")
        self._edits: list[tuple[bytes, bytes]] = []
        self._unsent = [_frame(_NEGOTIATE, _OFFERED)]
        _, negotiated = self._exchange()
        _version, _actions, self._options = struct.unpack_from("!III", negotiated)
        family = b"6" if ":" in peer else b"4"
        lookup = {"": b"FAIL", NAME_UNKNOWN: b"TEMP"}.get(name, b"OK")
        host = name if lookup == b"OK" else f"[{peer}]"
        connection = b"%s\0%s%s%s\0" % (host.encode(), family, struct.pack("!H", port), peer.encode())
        self._event(_CONNECT, connection, b"{client_resolve}\0%s\0" % lookup)
        self._event(_HELO, b"%s\0" % helo.encode())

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
        self._event(_MAIL, f"<{sender}>\0".encode(), f"{{auth_authen}}\0{login}\0".encode() if login else b"")
        for recipient in recipients:
            self._event(_RECIPIENT, f"<{recipient}>\0".encode())
        self._event(_DATA)
        head, _, body = raw.replace(b"\r\n", b"\n").partition(b"\n\n")
        for field in re.split(rb"\n(?![ \t])", head):
            name, colon, value = field.partition(b"\0")[0].partition(b":")
            if colon:
                self._event(_HEADER, b"%s\0%s\0" % (name.rstrip(), value.removeprefix(b" ")[:_HEADER_BYTES]))
        self._event(_END_OF_HEADERS)
        body = body.replace(b"\n", b"\r\n")
        for start in range(0, len(body), _CHUNK):
            self._event(_BODY, body[start : start + _CHUNK])
        self._flush()

    def finish(self) -> Answer:
        command, reply = self._event(_END)
        self._unsent.append(_frame(_ABORT))
        headers, changes = {}, []
        for edit, data in self._edits:
            if edit == _ADD_HEADER:
                name, value = _strings(data)
                headers[name] = value
            elif edit == _CHANGE_HEADER:
                name, value = _strings(data[4:])
                changes.append((name, int.from_bytes(data[:4]), value))
        refusal = None if command in _PASSING else "".join(_strings(reply))
        return Answer(refusal, headers, changes, any(edit == _QUARANTINE for edit, _ in self._edits))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._unsent.append(_frame(_QUIT))
        with suppress(OSError), self._socket, self._replies:
            self._flush()

    def _event(self, event: _Event, data: bytes = b"", macros: bytes = b"") -> tuple[bytes, bytes]:
        if self._options & event.declined:
            return _CONTINUE, b""
        self._unsent += [_frame(_MACROS, event.code + (macros or self._queue_id)), _frame(event.code, data)]
        if self._options & event.unanswered:
            return _CONTINUE, b""
        while (reply := self._exchange())[0] not in _FINAL:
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


def _strings(data: bytes) -> list[str]:
    """Each ends in a NUL."""
    return data.decode(errors="replace").split("\0")[:-1]


def _frame(command: bytes, data: bytes = b"") -> bytes:
    return struct.pack("!I", len(data) + 1) + command + data
