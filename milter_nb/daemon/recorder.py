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
from milter_nb.policy.trial import Comparison
from milter_nb.policy.verdict import Action, Envelope, Verdict
from milter_nb.store import history
from milter_nb.store.history import Entry

log = logging.getLogger(__name__)

_WRITE_SECONDS = 0.5  # between two transactions, which cost the same for one verdict as for a hundred
_EXPIRE_SECONDS = 3600
_MAX_WAITING = 20_000
_REPORTED_FAILURE = 2  # of those in a row; the first is often just two workers opening the file at once
_FIELD_CHARS, _RECIPIENTS_CHARS = 300, 4000


class Note(NamedTuple):
    """What a libmilter thread hands over. All further work on it is done here."""

    time: float
    queue_id: str
    envelope: Envelope
    verdict: Verdict
    from_field: bytes
    subject: bytes
    #: None outside a trial.
    comparison: Comparison | None


class Recorder:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self.waiting: deque[Note] = deque(maxlen=_MAX_WAITING)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """After one more try at what is waiting."""
        self._stopping.set()
        self._thread.join(1)

    def _run(self) -> None:
        failures = 0
        while not self._stopping.wait(_WRITE_SECONDS if failures else 0):
            try:
                self._write_until_changed(self._settings())
                failures = 0
            except Exception as error:
                failures += 1
                if failures == _REPORTED_FAILURE:
                    cause = str(error) if isinstance(error, MilterNBError) else safe_summary(error)
                    log.warning("the history cannot be written: %s", printable(cause))

    def _write_until_changed(self, settings: Settings) -> None:
        """Or until the next expiry, after which the file is opened afresh in case it was removed."""
        until = time.monotonic() + _EXPIRE_SECONDS
        if not settings.history.enabled or not (self.waiting or history.path_in(settings.state_dir).exists()):
            self._stopping.wait(_WRITE_SECONDS / 5)
            if not (settings.history.enabled and self.waiting):
                return
        with history.opened(settings.state_dir, writing=True) as file:
            file.expire(time.time() - settings.history.keep)
            is_last = False
            while not is_last:
                is_last = (
                    self._stopping.wait(_WRITE_SECONDS) or self._settings() is not settings or time.monotonic() > until
                )
                self._write(file)

    def _write(self, file: history.History) -> None:
        notes = [self.waiting.popleft() for _ in range(len(self.waiting))]
        try:
            if notes:
                file.add(list(map(_entry, notes)))
        except BaseException:
            self.waiting.extendleft(reversed(notes))
            raise


def _entry(note: Note) -> Entry:
    verdict, comparison = note.verdict, note.comparison
    is_scored = verdict.action is not Action.UNSCORED
    was_tagged = verdict.is_spam or (comparison is not None and comparison.other_says_spam)
    return Entry(
        time=note.time,
        queue_id=note.queue_id,
        verdict=verdict.outcome,
        score=verdict.score if is_scored else None,
        required=verdict.required if is_scored else None,
        why=verdict.why,
        sender=note.envelope.sender[:_FIELD_CHARS].lower(),
        author=" ".join(addresses(note.from_field))[:_FIELD_CHARS],
        recipients=" ".join([each.strip("<>") for each in note.envelope.recipients])[:_RECIPIENTS_CHARS].lower(),
        subject=note.subject.decode()[:_FIELD_CHARS] if was_tagged else None,
        other_filter=comparison and int(comparison.other_says_spam),
        identity=comparison and comparison.identity,
    )
