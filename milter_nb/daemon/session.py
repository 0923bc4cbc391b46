"""What the MTA has told us of one connection and its current message."""

import tempfile
from dataclasses import dataclass, field
from typing import IO

from milter_nb.mail.extract import MAX_MESSAGE_BYTES
from milter_nb.policy.marking import OUR_HEADERS
from milter_nb.policy.verdict import Envelope

#: Beyond this a message waits on disk, so that many large ones at once cost no more than one.
_SPOOL_BYTES = 256 << 10
_MAX_RECIPIENTS = 1000  # Postfix's own limit


@dataclass(slots=True)
class Incoming:
    sender: bytes = b""
    authenticated: bool = False
    recipients: list[str] = field(default_factory=list)
    #: How many copies it has of each of our headers, by lower-case name.
    forged: dict[str, int] = field(default_factory=dict)
    subject: bytes | None = None
    #: It has a Received field, so some server or submission program has accepted it already.
    was_accepted: bool = False
    size: int = 0
    _pieces: list[bytes] = field(default_factory=list)
    _has_body: bool = False
    _spool: IO[bytes] | None = None
    _spooled: int = 0
    _spool_error: OSError | None = None

    def add_recipient(self, address: bytes) -> None:
        if len(self.recipients) < _MAX_RECIPIENTS:
            self.recipients.append(address.decode(errors="replace"))

    def add_header(self, name: str, value: bytes) -> None:
        """`value` is all that follows the colon."""
        key = name.lower()
        if key in OUR_HEADERS:
            self.forged[key] = self.forged.get(key, 0) + 1
        elif key == "subject" and self.subject is None:
            self.subject = value
        elif key == "received":
            self.was_accepted = True
        self._add(b"%s:%s\n" % (name.encode(), value))

    def add_body(self, chunk: bytes) -> None:
        if not self._has_body:  # the MTA leaves out the blank line
            self._has_body = True
            self._add(b"\n")
        self._add(chunk)

    def take_raw(self) -> bytes:
        """All of it, once. Raises OSError if it could not be kept."""
        if self._spool:
            self._write_out()
        if self._spool_error:
            raise self._spool_error
        if self._spool is None:
            return b"".join(self._pieces)
        with self._spool as spool:
            spool.seek(0)
            return spool.read(min(self.size, MAX_MESSAGE_BYTES))

    def _add(self, data: bytes) -> None:
        if self.size < MAX_MESSAGE_BYTES:
            self._pieces.append(data)
            self.size += len(data)
            if self.size - self._spooled > _SPOOL_BYTES:
                self._write_out()

    def _write_out(self) -> None:
        pieces, self._pieces, self._spooled = self._pieces, [], self.size
        try:
            self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115 - closed by take_raw()
            self._spool.writelines(pieces)
        except OSError as error:
            self._spool_error = error


@dataclass(slots=True, eq=False)
class Session:
    #: The MTA passes on the blank after a field's colon, and expects it of us.
    has_exact_headers: bool = False
    client: str = ""
    port: int = 0
    #: As in mail.trace.Hop.
    name: str = ""
    helo: str = ""
    message: Incoming = field(default_factory=Incoming)

    def envelope(self, *, names_are_doubtful: bool) -> Envelope:
        message = self.message
        # Postfix shows sendmail(1) as loopback with no port. Sendmail's own, and fetchmail, speak SMTP over loopback.
        is_local = not self.client or (self.client in ("127.0.0.1", "::1") and (self.port == 0 or message.was_accepted))
        return Envelope(
            recipients=message.recipients,
            sender=message.sender.decode(errors="replace").strip("<>"),
            client=self.client,
            client_name=self.name,
            helo=self.helo,
            names_are_doubtful=names_are_doubtful,
            authenticated=message.authenticated,
            was_accepted=is_local,
        )
