"""A connection to one mailbox, over verified TLS, that outlasts a dropped line. No error ever quotes a secret."""

import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from milter_nb.errors import MilterNBError
from milter_nb.sources.imap import mailboxes
from milter_nb.sources.imap.mailboxes import Mailbox

T = TypeVar("T")

_TIMEOUT_SECONDS = 60
_PAUSES = (0, 1, 2)  # seconds before each try at logging in again, enough for a server's restart


class RefusedError(MilterNBError):
    """The server would not do one thing. Other things may still work."""


class FolderStatus(NamedTuple):
    validity: int
    #: 0 if the server does not say.
    next_uid: int
    size: int
    #: RFC 7162's HIGHESTMODSEQ, or 0.
    modseq: int
    #: In lower case, those of FLAGS and of PERMANENTFLAGS. Dovecot leaves the latter empty under EXAMINE.
    flags: frozenset[str]

    def may_have(self, keyword: str) -> bool:
        """`\\*` allows any keyword (RFC 9051 section 7.1), and Stalwart names none of those that are in use."""
        return keyword.lower() in self.flags or "\\*" in self.flags


class Connection:
    """Raises MilterNBError if the mailbox is out of reach, and RefusedError if only one request failed."""

    def __init__(self, mailbox: Mailbox) -> None:
        self.mailbox = mailbox
        self._secret = mailboxes.secret(mailbox)
        self._client: IMAPClient | None = self._log_in()
        #: The folder that is open, by its name on the wire, and its UIDVALIDITY.
        self._folder: tuple[str, int] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._client and not failure:
            with suppress(OSError, IMAPClientError):
                self._client.logout()
        self._drop()

    def examine(self, wire_name: str) -> FolderStatus:
        """Open a folder read-only."""
        self._folder = None
        reply = self.ask(lambda client: client.select_folder(wire_name, readonly=True))
        status = _status(reply)
        self._folder = wire_name, status.validity
        return status

    def ask(self, request: Callable[[IMAPClient], T], tries: int = 2) -> T:
        """If the line drops, the request is tried again on a new one."""
        client = self._client or self._resume()
        try:
            return request(client)
        except Exception as error:
            # After anything but a plain NO or BAD, half of a reply may still be on the line.
            if not _is_plain_refusal(error):
                self._drop()
                if tries > 1:
                    return self.ask(request, tries - 1)
            raise RefusedError(self._cause(error)) from None

    def _resume(self) -> IMAPClient:
        for pause in _PAUSES:
            time.sleep(pause)
            try:
                self._client = client = self._log_in()
                break
            except MilterNBError:
                if pause == _PAUSES[-1]:
                    raise
        if self._folder:
            wire_name, validity = self._folder
            try:
                same = _status(client.select_folder(wire_name, readonly=True)).validity == validity
            except (OSError, IMAPClientError):
                same = False
            if not same:
                self._drop()
                raise RefusedError("the folder changed while it was being read")
        return client

    def _drop(self) -> None:
        if self._client:
            with suppress(OSError):
                self._client.shutdown()
            self._client = None

    def _log_in(self) -> IMAPClient:
        account, client = self.mailbox.account, None
        implicit = account.tls == "implicit"
        place = f"{account.host}:{account.port or (993 if implicit else 143)}"
        context = None if account.tls == "none" else _tls(account.ca_file)
        try:
            client = IMAPClient(account.host, account.port, ssl=implicit, ssl_context=context, timeout=_TIMEOUT_SECONDS)
            client.normalise_times = False
            client.folder_encode = False  # or one badly encoded name would spoil the whole list
            if account.tls == "starttls":
                client.starttls(context)
            self._authenticate(client)
            if client.has_capability("CONDSTORE") and client.has_capability("ENABLE"):
                client.enable("CONDSTORE")
            return client
        except ssl.SSLCertVerificationError as error:
            problem = f"certificate not trusted ({error.verify_message}); use the name on it, or set ca_file"
        except (OSError, IMAPClientAbortError) as error:
            problem = f"{self._cause(error)}; check host, port and tls"
        except IMAPClientError as error:
            problem = f"{self._quote(error)}; {self._fix_for_login(str(error))}"
        if client:
            with suppress(OSError):
                client.shutdown()
        raise MilterNBError(f"{place}: {problem}")

    def _fix_for_login(self, refusal: str) -> str:
        """By the response codes of RFC 5530."""
        acting_for = self.mailbox.acting_for
        # Dovecot says that it is unavailable, or hangs up, also when it has a password for a user but no mailbox.
        if any(sign in refusal for sign in ("[UNAVAILABLE]", "socket error", "[SERVERBUG]", "[LIMIT]", "[INUSE]")):
            return "the server has trouble of its own, or the user may have been deleted; see its log"
        if "[AUTHORIZATIONFAILED]" in refusal:
            return "the password is right, but the server has no such user for it; if they have left, unlist them"
        if acting_for:
            return f"check the master user's password, and that {acting_for} has not been deleted"
        return "check the user and the password, and that the user has not been deleted"

    def _authenticate(self, client: IMAPClient) -> None:
        account, acting_for = self.mailbox.account, self.mailbox.acting_for
        if account.token_command:
            client.oauth2_login(acting_for or account.user, self._secret)
        elif acting_for or client.has_capability("AUTH=PLAIN") or not (account.user + self._secret).isascii():
            # RFC 4616: PLAIN carries UTF-8, which LOGIN cannot, and the user to act for.
            client.plain_login(account.user, self._secret, acting_for)
        else:
            client.login(account.user, self._secret)

    def _cause(self, error: Exception) -> str:
        if _is_plain_refusal(error):
            return self._quote(error)
        if isinstance(error, OSError | IMAPClientAbortError):
            return f"connection failed ({getattr(error, 'strerror', None) or 'the server hung up'})"
        return "the server's reply could not be read"  # the parser's own text could quote mail

    def _quote(self, error: Exception) -> str:
        return str(error).replace(self._secret, "***").partition("\n")[0][:200]


def _is_plain_refusal(error: Exception) -> bool:
    """IMAPClient gives a NO or a BAD no class of its own, and words each as "... failed" or "... command error"."""
    if not isinstance(error, IMAPClientError) or isinstance(error, IMAPClientAbortError):
        return False
    return any(sign in str(error)[:40] for sign in (" failed: ", " command error: "))


def _status(reply: dict[bytes, Any]) -> FolderStatus:
    flags = (*reply.get(b"FLAGS", ()), *reply.get(b"PERMANENTFLAGS", ()))
    return FolderStatus(
        validity=reply.get(b"UIDVALIDITY", 0),
        next_uid=reply.get(b"UIDNEXT", 0),
        size=reply.get(b"EXISTS", 0),
        modseq=reply.get(b"HIGHESTMODSEQ", 0),
        flags=frozenset(flag.decode("latin-1").lower() for flag in flags),
    )


@cache
def _tls(ca_file: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise MilterNBError(f"ca_file {ca_file}: {error.strerror}; name a readable PEM file") from None
    if ca_file:
        # From Python 3.13 on, the default refuses a CA without a keyUsage, as `openssl req -x509` makes them.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
