"""Write a worker's verdicts to the history, on a thread of its own.

Mail never waits for it. While the file is locked or its disk is full, verdicts
gather in memory, and past a limit the oldest are dropped.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError, printable, safe_summary
from milter_nb.mail.addresses import addresses
from milter_nb.policy.verdict import Action, Envelope, Verdict
from milter_nb.store import history
from milter_nb.store.history import Entry

log = logging.getLogger(__name__)

_WRITE_SECONDS = 0.5  # between two transactions, which cost the same for one verdict as for a hundred
_EXPIRE_SECONDS = 3600
_MAX_WAITING = 20_000
_REPORTED_FAILURE = 2  # of those in a row; the first is often just two workers making the file at once
_FIELD_CHARS = 300


class Glimpse(NamedTuple):
    """What is kept of a message once it has been scanned."""

    from_field: bytes = b""
    subject: bytes = b""
    #: That under which it will be learned.
    identity: bytes | None = None
    other_says_spam: bool = False


class Note(NamedTuple):
    """What a libmilter thread hands over. All further work on it is done here."""

    time: float
    queue_id: str
    envelope: Envelope
    verdict: Verdict
    glimpse: Glimpse
    mode: str


class Recorder:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self.waiting: deque[Note] = deque(maxlen=_MAX_WAITING)
        self._expire_at = float("-inf")
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """After one more try at what is waiting."""
        self._stopping.set()
        self._thread.join(1)

    def _run(self) -> None:
        failures, is_last = 0, False
        while not is_last:
            is_last = self._stopping.wait(_WRITE_SECONDS)
            try:
                self._write(self._settings())
            except Exception as error:
                failures += 1
                if failures == _REPORTED_FAILURE:
                    cause = str(error) if isinstance(error, MilterNBError) else safe_summary(error)
                    log.warning("the history cannot be written: %s", printable(cause))
            else:
                if failures >= _REPORTED_FAILURE:
                    log.info("the history is being written again")
                failures = 0

    def _write(self, settings: Settings) -> None:
        """The file is opened each time, so that it may be removed or replaced at any other."""
        is_expiry_due = time.monotonic() > self._expire_at and history.path_in(settings.state_dir).exists()
        if not (settings.history.enabled and (self.waiting or is_expiry_due)):
            return
        notes = [self.waiting.popleft() for _ in range(len(self.waiting))]
        try:
            with history.opened(settings.state_dir, writing=True) as file:
                file.expire(time.time() - settings.history.keep)
                file.add(list(map(_entry, notes)))
        except BaseException:
            self.waiting.extendleft(reversed(notes))
            raise
        self._expire_at = time.monotonic() + _EXPIRE_SECONDS


def _entry(note: Note) -> Entry:
    verdict, glimpse = note.verdict, note.glimpse
    is_scored = verdict.action is not Action.UNSCORED
    return Entry(
        time=note.time,
        queue_id=note.queue_id,
        verdict=verdict.outcome,
        score=verdict.score if is_scored else None,
        required=verdict.required if is_scored else None,
        why=verdict.why,
        sender=note.envelope.sender[:_FIELD_CHARS].lower(),
        author=" ".join(addresses(glimpse.from_field))[:_FIELD_CHARS],
        recipients=" ".join([each.strip("<>")[:_FIELD_CHARS] for each in note.envelope.recipients]).lower(),
        subject=glimpse.subject.decode()[:_FIELD_CHARS] if verdict.is_spam or glimpse.other_says_spam else None,
        other_filter=None if note.mode == "filter" else int(glimpse.other_says_spam),
        identity=glimpse.identity,
        mode=note.mode,
    )
