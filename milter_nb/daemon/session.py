"""What the MTA has told us of one connection and its current message."""

import tempfile
import threading
from typing import IO

from milter_nb import lists, policy
from milter_nb.config.settings import Milter
from milter_nb.mail.extract import MAX_MESSAGE_BYTES
from milter_nb.policy import Decision

#: Beyond this a message waits on disk, so that many large ones at once cost no more than one.
_SPOOL_BYTES = 256 << 10
_NOTED = {*policy.OUR_HEADERS, "subject", "from", "authentication-results"}
_NOTED_VALUES = 20


class Message:
    __slots__ = (
        "authenticated", "counts", "done", "failure", "has_body", "outcome", "pieces", "recipients",
        "sender", "size", "spool", "submitted", "values", "written",
    )  # fmt: skip

    def __init__(self, sender: bytes = b"", *, authenticated: bool = False) -> None:
        self.sender, self.authenticated = sender, authenticated
        self.recipients: list[str] = []
        self.pieces: list[bytes] = []
        self.size = self.written = 0
        self.spool: IO[bytes] | None = None
        #: For the few headers that the milter itself acts on, by lower-case name.
        self.counts: dict[str, int] = {}
        self.values: dict[str, list[bytes]] = {}
        self.submitted = self.has_body = False
        self.failure = ""
        #: Set by the scanning thread, which then releases `done`.
        self.outcome: Decision | str = "timed out"
        self.done = threading.Lock()

    def add_header(self, name: str, value: bytes) -> None:
        key = name.lower()
        if key in _NOTED:
            self.counts[key] = count = self.counts.get(key, 0) + 1
            if count <= _NOTED_VALUES:
                self.values.setdefault(key, []).append(value)
        elif not self.size and key == "received":
            self.submitted = value.startswith(b"(from ")  # Sendmail's own submission program
        self._add(b"%s: %s\n" % (name.encode(), value))

    def add_body(self, chunk: bytes) -> None:
        if not self.has_body:  # the MTA leaves out the blank line
            self.has_body = True
            self._add(b"\n")
        self._add(chunk)

    def _add(self, data: bytes) -> None:
        if self.size < MAX_MESSAGE_BYTES:
            self.pieces.append(data)
            self.size += len(data)
            if self.size - self.written > _SPOOL_BYTES:
                self._spool()

    def raw(self) -> bytes:
        if self.spool is None:
            return b"".join(self.pieces)
        self._spool()
        with self.spool as spool:
            spool.seek(0)
            return spool.read(MAX_MESSAGE_BYTES)

    def _spool(self) -> None:
        pieces, self.pieces, self.written = self.pieces, [], self.size
        try:
            self.spool = self.spool or tempfile.TemporaryFile()  # noqa: SIM115 - closed by raw()
            self.spool.writelines(pieces)
        except OSError as error:
            self.failure, self.size = f"cannot spool: {error.strerror}", MAX_MESSAGE_BYTES

    def listing(self, client: str, settings: Milter) -> str | None:
        """ "allowed sender", "blocked sender", "trusted network" or "blocked network", if one applies."""
        if lists.is_within(client, settings.trusted_networks):
            return "trusted network"
        if lists.is_within(client, settings.blocked_networks):
            return "blocked network"
        if not (settings.allowed_senders or settings.blocked_senders):
            return None
        authors = lists.authors(self._text("from"))
        if len(authors) == 1 and lists.is_listed(authors[0], settings.allowed_senders):
            results = self._text("authentication-results")
            if lists.is_proven(authors[0], results, settings.authserv_id or ""):
                return "allowed sender"
        senders = [self.sender.decode(errors="replace"), *authors]
        return "blocked sender" if any(lists.is_listed(s, settings.blocked_senders) for s in senders) else None

    def _text(self, name: str) -> list[str]:
        return [value.decode(errors="replace") for value in self.values.get(name, ())]


class Session:
    __slots__ = ("client", "message", "port")

    def __init__(self) -> None:
        self.client, self.port = "", 0
        self.message = Message()

    @property
    def is_local(self) -> bool:
        """Handed over by sendmail(1), which has already told its caller that all is well."""
        loopback = self.client in ("127.0.0.1", "::1")
        return not self.client or (loopback and (self.port == 0 or self.message.submitted))
