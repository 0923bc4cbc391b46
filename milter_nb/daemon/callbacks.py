"""The conversation with the MTA. This is pymilter's only importer.

Callbacks run on libmilter's threads, where compiled libraries can crash the
process, so they only collect the message and apply the edits that they are
given. Whatever goes wrong in one, the answer is "continue".
"""

from collections.abc import Callable
from typing import Any, Protocol

import milter

from milter_nb.config.values import Address
from milter_nb.daemon.session import Incoming, Session
from milter_nb.daemon.sockets import QuickAcks
from milter_nb.errors import MilterNBError
from milter_nb.mail.trace import NAME_UNKNOWN
from milter_nb.policy.marking import Edits

Context = Any
CONTINUE: int = milter.CONTINUE
REJECT: int = milter.REJECT
#: libmilter says "continue" for us to an MTA that does want a reply.
NO_REPLY: int = milter.NOREPLY
_ACTIONS = milter.ADDHDRS | milter.CHGHDRS | milter.QUARANTINE | milter.SETSYMLIST
_UNWANTED = milter.P_NOUNKNOWN | milter.P_NOEOH | milter.P_NODATA
_UNANSWERED = (
    milter.P_NR_CONN | milter.P_NR_HELO | milter.P_NR_MAIL | milter.P_NR_RCPT | milter.P_NR_HDR | milter.P_NR_BODY
)
_CONNECT_MACROS = "v {client_resolve}"  # the MTA's version, and how the lookup of the client's name went
_BACKLOG = 1024  # connections that may wait while a worker is being replaced


class Handler(Protocol):
    def sessions_rose_to(self, count: int) -> None: ...

    def answer(self, session: Session, queue_id: str) -> Edits: ...


class _Callbacks:
    """libmilter has one set in a process, so there is one of these."""

    handler: Handler
    is_tcp = False

    def __init__(self) -> None:
        self.open_sessions = 0
        #: The sessions that are between MAIL and the end of a message.
        self.in_flight: set[Session] = set()
        #: Made when Sendmail first connects over TCP.
        self.quick_acks: QuickAcks | None = None

    def negotiate(self, context: Context, options: list[int]) -> int:
        self.open_sessions += 1
        self.handler.sessions_rose_to(self.open_sessions)
        offered_actions, offered_steps, *_ = options
        context.setpriv(Session(has_exact_headers=bool(offered_steps & milter.P_HDR_LEADSPC)))
        steps = _UNWANTED | _UNANSWERED | milter.P_HDR_LEADSPC  # a signature may cover the blank after a field's colon
        if self.quick_acks:
            self.quick_acks.after_reply()
        elif self.is_tcp:
            # An answer to DATA acknowledges what Postfix has sent, so that its next write is not held back.
            steps &= ~milter.P_NODATA
        if offered_actions & milter.SETSYMLIST:
            context.setsymlist(milter.M_CONNECT, _CONNECT_MACROS)
        options[:] = offered_actions & _ACTIONS, offered_steps & steps, 0, 0
        return CONTINUE

    def connect(self, context: Context, name: str, _family: int, address: object) -> int:
        if isinstance(address, tuple):
            session = context.getpriv()
            session.client, session.port, *_ = address
            session.name = _verified(name, context.getsymval("{client_resolve}"))
        if self.is_tcp and not self.quick_acks and _is_sendmail(context.getsymval("v")):
            self.quick_acks = QuickAcks()
        return NO_REPLY

    def helo(self, context: Context, name: str) -> int:
        context.getpriv().helo = name
        return NO_REPLY

    def mail(self, context: Context, sender: bytes, *_: bytes) -> int:
        session = context.getpriv()
        try:
            authenticated = bool(context.getsymval("{auth_authen}"))
        except UnicodeDecodeError:
            authenticated = True
        session.message = Incoming(sender, authenticated)
        self.in_flight.add(session)
        return NO_REPLY

    def recipient(self, context: Context, address: bytes, *_: bytes) -> int:
        context.getpriv().message.add_recipient(address)
        return NO_REPLY

    def header(self, context: Context, name: str, value: bytes) -> int:
        session = context.getpriv()
        session.message.add_header(name, value if session.has_exact_headers else b" " + value)
        return NO_REPLY

    def body(self, context: Context, chunk: bytes) -> int:
        context.getpriv().message.add_body(chunk)
        return NO_REPLY

    def end(self, context: Context) -> int:
        try:
            return _apply(context, self.handler.answer(context.getpriv(), context.getsymval("i") or "NOQUEUE"))
        finally:
            self.abort(context)
            if self.quick_acks:
                self.quick_acks.after_reply()

    def abort(self, context: Context) -> int:
        session = context.getpriv()
        if session in self.in_flight:
            self.in_flight.discard(session)
            session.message = Incoming()
        return CONTINUE

    def close(self, context: Context) -> int:
        self.open_sessions -= 1
        self.in_flight.discard(context.getpriv())
        return CONTINUE


def _is_sendmail(version: str | None) -> bool:
    """Sendmail's version is a bare number, and Postfix puts its name first."""
    return version is not None and version[:1].isdigit()


def _verified(name: str, lookup: str | None) -> str:
    """Both MTAs give a client without a name its address in brackets."""
    if lookup == "TEMP":
        return NAME_UNKNOWN
    return "" if lookup == "FORGED" or name.startswith("[") or name == "unknown" else name


def _apply(context: Context, edits: Edits) -> int:
    if edits.refusal is not None:
        context.setreply("550", "5.7.1", edits.refusal.replace("%", "%%"))  # both MTAs read it as a format
        return REJECT
    blank = " " if context.getpriv().has_exact_headers else ""
    for name, number in edits.remove:
        context.chgheader(name, number, None)
    for name, value in edits.add:
        context.addheader(name, blank + value)
    if edits.subject is not None:
        context.chgheader("Subject", 1, blank + edits.subject)
    if edits.quarantine is not None:
        context.quarantine(edits.quarantine)
    return CONTINUE


_callbacks = _Callbacks()


def listen(address: Address) -> None:
    """Open the socket. Workers forked afterwards all accept from it."""
    _callbacks.is_tcp = not address.is_unix
    milter.set_flags(_ACTIONS)
    milter.set_exception_policy(CONTINUE)
    events: dict[str, Callable[..., int]] = {
        "connect": _callbacks.connect,
        "helo": _callbacks.helo,
        "envfrom": _callbacks.mail,
        "envrcpt": _callbacks.recipient,
        "header": _callbacks.header,
        "body": _callbacks.body,
        "eom": _callbacks.end,
        "abort": _callbacks.abort,
        "close": _callbacks.close,
    }
    for event, callback in events.items():
        getattr(milter, f"set_{event}_callback")(callback)
    family = "inet6" if ":" in address.host else "inet"
    milter.setconn(str(address) if address.is_unix else f"{family}:{address.port}@{address.host}")
    milter.setbacklog(_BACKLOG)
    milter.register("milter-nb", negotiate=_callbacks.negotiate)
    try:
        milter.opensocket(True)
    except milter.error:
        raise MilterNBError(f"cannot listen on {address}; check that it is free, and this user may use it") from None


def serve(handler: Handler) -> None:
    _callbacks.handler = handler
    milter.main()


def open_sessions() -> int:
    return _callbacks.open_sessions


def messages_in_flight() -> int:
    return len(_callbacks.in_flight)
