"""The conversation with the MTA. This is pymilter's only importer.

Callbacks run on libmilter's threads, where compiled libraries can crash the
process, so they only collect the message and hand it to `scan`. Whatever goes
wrong in one, the answer is "continue".
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from email.header import Header
from typing import Any, Protocol

import milter

from milter_nb import policy
from milter_nb.config.settings import Milter
from milter_nb.config.values import Address
from milter_nb.daemon.acks import Hastener
from milter_nb.daemon.session import Message, Session
from milter_nb.errors import MilterNBError, printable, whereabouts
from milter_nb.mail import headers
from milter_nb.policy import Decision

Context = Any
CONTINUE: int = milter.CONTINUE
#: libmilter says "continue" for us to an MTA that does want a reply.
NO_REPLY: int = milter.NOREPLY
_ACTIONS = milter.ADDHDRS | milter.CHGHDRS | milter.QUARANTINE
_UNWANTED = milter.P_NOHELO | milter.P_NOUNKNOWN | milter.P_NOEOH | milter.P_NODATA
_UNANSWERED = milter.P_NR_CONN | milter.P_NR_MAIL | milter.P_NR_RCPT | milter.P_NR_HDR | milter.P_NR_BODY
_MAX_RECIPIENTS = 1000


class Host(Protocol):
    """The worker that the callbacks run in."""

    @property
    def milter(self) -> Milter: ...

    def scan(self, message: Message, blocked: str | None) -> Decision | str: ...

    def count(self, outcome: str, seconds: float) -> None: ...


class _Callbacks:
    """libmilter has one set a process, so there is one of these."""

    host: Host
    tcp = False

    def __init__(self) -> None:
        #: The sessions that are between MAIL and the end of a message.
        self.in_flight: set[Session] = set()
        self.sessions = 0
        #: Made when Sendmail first connects over TCP.
        self.hastener: Hastener | None = None

    def negotiate(self, context: Context, options: list[int]) -> int:
        self.sessions += 1
        context.setpriv(Session())
        # Over TCP, an answer to DATA acknowledges what Postfix has sent, so that its next write is not held back.
        options[1] &= (_UNWANTED | _UNANSWERED) & ~(milter.P_NODATA if self.tcp and not self.hastener else 0)
        options[0] &= _ACTIONS
        options[2:] = 0, 0
        if self.hastener:
            self.hastener.after_reply()
        return CONTINUE

    def connect(self, context: Context, _name: str, _family: int, address: object) -> int:
        if isinstance(address, tuple):
            session = context.getpriv()
            session.client, session.port = address[:2]
        if self.tcp and not self.hastener and context.getsymval("j") and not context.getsymval("v"):
            self.hastener = Hastener()  # Postfix would have named its version
        return NO_REPLY

    def mail(self, context: Context, sender: bytes, *_: bytes) -> int:
        session = context.getpriv()
        session.message = Message(sender)
        self.in_flight.add(session)
        try:
            session.message.authenticated = bool(context.getsymval("{auth_authen}"))
        except UnicodeDecodeError:
            session.message.authenticated = True
        return NO_REPLY

    def recipient(self, context: Context, address: bytes, *_: bytes) -> int:
        recipients = context.getpriv().message.recipients
        if len(recipients) < _MAX_RECIPIENTS:
            recipients.append(address.decode(errors="replace"))
        return NO_REPLY

    def header(self, context: Context, name: str, value: bytes) -> int:
        context.getpriv().message.add_header(name, value)
        return NO_REPLY

    def body(self, context: Context, chunk: bytes) -> int:
        context.getpriv().message.add_body(chunk)
        return NO_REPLY

    def end(self, context: Context) -> int:
        session, began = context.getpriv(), time.perf_counter()
        try:
            outcome, reply = self._answer(context, session)
        except Exception as error:
            outcome, reply = f"error: {whereabouts(error)}", CONTINUE
        seconds = time.perf_counter() - began
        self.host.count(_log(context.getsymval("i") or "NOQUEUE", outcome, seconds), seconds)
        self.abort(context)
        if self.hastener:
            self.hastener.after_reply()
        return reply

    def abort(self, context: Context) -> int:
        session = context.getpriv()
        if session in self.in_flight:
            self.in_flight.discard(session)
            session.message = Message()
        return CONTINUE

    def close(self, context: Context) -> int:
        self.sessions -= 1
        self.in_flight.discard(context.getpriv())
        return CONTINUE

    def _answer(self, context: Context, session: Session) -> tuple[Decision | str, int]:
        message, settings = session.message, self.host.milter
        if message.authenticated:  # outgoing mail, perhaps signed already
            return "authenticated sender", CONTINUE
        for name in policy.OUR_HEADERS.keys() & message.counts.keys():
            # Postfix renumbers as it deletes and Sendmail does not; from the last down suits both.
            for index in range(message.counts[name], 0, -1):
                context.chgheader(policy.OUR_HEADERS[name], index, None)
        listing = message.listing(session.client, settings)
        outcome = listing if listing and not listing.startswith("blocked") else self.host.scan(message, listing)
        if isinstance(outcome, str):
            context.addheader(policy.MARK, policy.unscored(outcome.partition(":")[0]))
            return outcome, CONTINUE
        if outcome.action == "reject" and not session.is_local:
            context.setreply("550", "5.7.1", settings.reject_text.replace("%", "%%"))
            return outcome, milter.REJECT
        for name, value in policy.headers(outcome):
            context.addheader(name, value)
        if outcome.is_spam and settings.subject_tag:
            _tag_subject(context, message, settings.subject_tag)
        if outcome.action == "quarantine":
            context.quarantine(f"milter-nb: spam score {outcome.score:.1f}")
        return outcome._replace(action="spam") if outcome.action == "reject" else outcome, CONTINUE


def _log(queue_id: str, outcome: Decision | str, seconds: float) -> str:
    """Returns what to count it as. Not through `logging`, which would add a tenth to a message's cost."""
    if isinstance(outcome, str):
        kind, told, why = "error" if outcome.startswith("error") else "unscored", "unscored", outcome
    else:
        kind, told, why = outcome.action, f"{outcome.action} score={outcome.score:.1f}", outcome.basis
    with suppress(OSError):
        os.write(2, f"{printable(queue_id)}: verdict={told} time={1000 * seconds:.1f}ms ({why})\n".encode())
    return kind


def _tag_subject(context: Context, message: Message, tag: str) -> None:
    value = message.values.get("subject", [b""])[0]
    try:
        subject = value.decode()
    except UnicodeDecodeError:  # pymilter can only write UTF-8
        subject = Header(" ".join(headers.readable(value).split()), "utf-8").encode()
    if not subject.lstrip().startswith(tag):
        context.chgheader("Subject", 1, f"{tag} {subject.lstrip()}".rstrip())


_callbacks = _Callbacks()


def listen(address: Address) -> None:
    """Open the socket. Workers forked afterwards all accept from it."""
    own = _callbacks
    own.tcp = bool(address.port)
    milter.set_flags(_ACTIONS)
    milter.set_exception_policy(CONTINUE)
    events: dict[str, Callable[..., int]] = {
        "connect": own.connect, "envfrom": own.mail, "envrcpt": own.recipient, "header": own.header,
        "body": own.body, "eom": own.end, "abort": own.abort, "close": own.close,
    }  # fmt: skip
    for event, callback in events.items():
        getattr(milter, f"set_{event}_callback")(callback)
    family = "inet6" if ":" in address.host else "inet"
    milter.setconn(f"{family}:{address.port}@{address.host}" if address.port else str(address))
    milter.setbacklog(1024)
    milter.register("milter-nb", negotiate=own.negotiate)
    try:
        milter.opensocket(True)
    except milter.error:
        raise MilterNBError(f"cannot listen on {address}; check that it is free, and this user may use it") from None


def serve(host: Host) -> None:
    _callbacks.host = host
    milter.main()


def load() -> tuple[int, int]:
    """The open sessions, and the messages in flight."""
    return _callbacks.sessions, len(_callbacks.in_flight)
