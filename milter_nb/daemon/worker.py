"""One worker process: libmilter's threads collect messages, and its main thread scans them."""

import logging
import os
import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from milter_nb.config.settings import Settings
from milter_nb.daemon import callbacks, sockets
from milter_nb.daemon.client import PROBE_ID
from milter_nb.daemon.counters import Counters
from milter_nb.daemon.memory import MemoryCap
from milter_nb.daemon.recorder import Glimpse, Note, Recorder
from milter_nb.daemon.session import Incoming, Session
from milter_nb.errors import printable, safe_summary
from milter_nb.mail import networks
from milter_nb.mail.claims import Claims
from milter_nb.mail.extract import Reader
from milter_nb.mail.features import BATCH
from milter_nb.mail.trace import NAME_UNKNOWN
from milter_nb.modelfile.live import LiveModels
from milter_nb.policy import deciding, marking, other_filter
from milter_nb.policy.marking import Edits, Received
from milter_nb.policy.verdict import Action, Envelope, Verdict
from milter_nb.scan import Decision, Reading, Scanner

log = logging.getLogger(__name__)

#: Under Sendmail's default patience of 10 s. A message that waits longer passes unscored.
SCAN_SECONDS = 9.0
#: How long a worker that is told to stop waits for its messages; under the unit's TimeoutStopSec.
DRAIN_SECONDS = 25.0
_QUIET_SECONDS = 0.5  # an open session may have sent a message that libmilter has yet to read
_BATCH_BYTES = 1 << 20  # so that small messages do not wait for large ones
_NAMES_SURE_SECONDS = 60  # for so long after the MTA has named a client, its word is taken that another has no name
_TIMED_OUT = Decision(deciding.on_error("timed out"))
_UNREAD = Glimpse()


class _Job:
    """A message on its way to the scanning thread, and its verdict on the way back."""

    __slots__ = ("decision", "done", "envelope", "glimpse", "message")

    def __init__(self, message: Incoming, envelope: Envelope) -> None:
        self.message, self.envelope, self.decision = message, envelope, _TIMED_OUT
        self.glimpse = _UNREAD
        #: The scanning thread releases it. A lock is several times cheaper than an Event.
        self.done = threading.Lock()
        self.done.acquire()


class Worker:
    def __init__(self, number: int, settings: Settings, counters: Counters, listener: socket.socket) -> None:
        self.number, self.settings, self.counters, self.listener = number, settings, counters, listener
        self.live = LiveModels(settings.state_dir)
        self.scanner = Scanner(settings, self.live.current)
        self.jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self.memory = MemoryCap()
        self.recorder = Recorder(lambda: self.settings)
        self.drained = False
        self.names_sure_until = float("-inf")
        self._log_model()

    def run(self, reloads: Iterator[Settings]) -> None:
        """Serve until `reloads` ends and the messages in flight are answered."""
        libmilter = threading.Thread(target=callbacks.serve, args=[self], daemon=True)
        libmilter.start()
        threading.Thread(target=self._follow, args=[reloads], daemon=True).start()
        while libmilter.is_alive() and not self.drained:
            self.counters.beat(self.number)
            batch = self._next_batch()
            self._refresh()
            if batch:
                _scan(self.scanner, batch)
        self.recorder.stop()

    def sessions_rose_to(self, count: int) -> None:
        self.memory.allow_for(count)

    def answer(self, session: Session, queue_id: str) -> Edits:
        """Called on a libmilter thread, at the end of a message."""
        began, message, settings = time.perf_counter(), session.message, self.settings
        if session.name not in ("", NAME_UNKNOWN) and networks.public_network(session.client):
            self.names_sure_until = began + _NAMES_SURE_SECONDS
        envelope = session.envelope(names_are_doubtful=began > self.names_sure_until)
        job = _Job(message, envelope)
        try:
            verdict = deciding.by_envelope(envelope, settings) or self._wait_for_scan(job)
            received = Received(message.forged, message.subject or b"", job.glimpse.other_says_spam)
            edits = marking.edits(verdict, received, settings.milter)
        except Exception as error:
            verdict = deciding.on_error(safe_summary(error))
            edits = marking.edits(verdict, Received(message.forged), settings.milter)
        seconds = time.perf_counter() - began
        self.counters.count(self.number, verdict, seconds)
        _log_verdict(queue_id, verdict, seconds)
        if settings.history.enabled and not envelope.authenticated and queue_id != PROBE_ID:
            self.recorder.waiting.append(
                Note(time.time(), queue_id, envelope, verdict, job.glimpse, settings.milter.mode)
            )
        return edits

    def _wait_for_scan(self, job: _Job) -> Verdict:
        deadline = time.monotonic() + SCAN_SECONDS
        self.jobs.put(job)
        job.done.acquire(timeout=SCAN_SECONDS)
        # On this thread, so that no other message waits for DNS.
        return job.decision.settle(deadline - time.monotonic())

    def _next_batch(self) -> list[_Job]:
        """Whatever is waiting: a batch costs less for each message, and nobody waits for one to fill."""
        batch, size = [], 0
        with suppress(queue.Empty):
            job = self.jobs.get(timeout=1)
            while job:
                batch.append(job)
                size += job.message.size
                job = self.jobs.get_nowait() if len(batch) < BATCH and size < _BATCH_BYTES else None
        return batch

    def _refresh(self) -> None:
        """Take up new settings, and a new model."""
        settings = self.settings
        moved = settings.state_dir != self.live.state_dir
        if moved:
            self.live = LiveModels(settings.state_dir)
        if self.live.refresh() or moved:
            self._log_model()
        if settings is not self.scanner.settings or self.live.current is not self.scanner.models:
            self.scanner = Scanner(settings, self.live.current)

    def _log_model(self) -> None:
        models = self.live.current
        if self.number != 0:  # one worker speaks for all
            return
        if models.trouble:
            rest = "the one in memory stays in use" if models.site else "mail passes unscored"
            log.warning("%s, so %s; run `milter-nb status`", models.trouble, rest)
        elif models.site:
            facts = models.site.facts
            log.info("using model %s, of %d spam and %d ham", facts.id, facts.spam, facts.ham)

    def _follow(self, reloads: Iterator[Settings]) -> None:
        for settings in reloads:
            self.settings = settings
        sockets.stop_accepting(self.listener)
        began = last_busy = time.monotonic()
        while callbacks.open_sessions() and (now := time.monotonic()) < began + DRAIN_SECONDS:
            if callbacks.messages_in_flight():
                last_busy = now
            elif now > last_busy + _QUIET_SECONDS:
                break
            time.sleep(0.02)
        self.drained = True
        self.jobs.put(None)  # which wakes the main thread


def _scan(scanner: Scanner, batch: list[_Job]) -> None:
    """Whatever goes wrong with one message, it does not take the rest of its batch along."""
    readings: dict[_Job, Reading] = {}
    for job in batch:
        try:
            readings[job] = scanner.read(job.message.take_raw(), job.envelope)
        except Exception as error:
            job.decision = _failed(error)
    if readings:
        _judge(scanner, readings)
    for job in batch:
        job.done.release()


def _judge(scanner: Scanner, readings: dict[_Job, Reading]) -> None:
    try:
        for (job, reading), decision in zip(readings.items(), scanner.judge(list(readings.values())), strict=True):
            job.glimpse, job.decision = _glimpse(reading, scanner.settings), decision
    except Exception as error:
        for job, reading in readings.items():
            if len(readings) > 1:
                _judge(scanner, {job: reading})
            else:
                job.decision = _failed(error)


def _glimpse(reading: Reading, settings: Settings) -> Glimpse:
    raw, head = reading.claims or Claims()
    subject = reading.extract.subject
    return Glimpse(
        from_field=head.fields.get(b"from", b""),
        subject=subject,
        identity=Reader.identity(raw, head, subject) if settings.history.enabled else None,
        other_says_spam=settings.milter.has_other_filter and other_filter.says_spam(raw, head),
    )


def _failed(error: Exception) -> Decision:
    return Decision(deciding.on_error(safe_summary(error)))


def _log_verdict(queue_id: str, verdict: Verdict, seconds: float) -> None:
    """Not through `logging`, which would add a tenth to a message's cost."""
    score = "" if verdict.action is Action.UNSCORED else f" score={verdict.score:.1f}"
    line = f"{printable(queue_id)}: verdict={verdict.outcome}{score} time={1000 * seconds:.1f}ms ({verdict.basis})\n"
    with suppress(OSError):
        os.write(2, line.encode())
