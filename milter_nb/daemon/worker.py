"""One worker process: libmilter's threads collect messages, and its main thread scans them."""

import gc
import logging
import os
import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from milter_nb.config.settings import Milter, Settings
from milter_nb.daemon import callbacks, listener
from milter_nb.daemon.board import Board
from milter_nb.daemon.session import Message
from milter_nb.errors import whereabouts
from milter_nb.mail.features import BATCH
from milter_nb.policy import Decision
from milter_nb.scan import Scanner

log = logging.getLogger(__name__)

#: Under Sendmail's default patience of 10 s. A message that waits longer passes unscored.
SCAN_SECONDS = 9.0
DRAIN_SECONDS = 25.0
_QUIET_SECONDS = 0.5  # an open session may have sent a message that libmilter has yet to read
_BATCH_BYTES = 1 << 20


class Worker:
    def __init__(self, number: int, settings: Settings, board: Board, door: socket.socket) -> None:
        self.number, self.board, self.door = number, board, door
        self.scanner = Scanner(settings)
        self.waiting: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._announce()

    @property
    def milter(self) -> Milter:
        return self.scanner.settings.milter

    def run(self, orders: Iterator[Settings]) -> None:
        """Serve until `orders` ends and the messages in flight are answered."""
        gc.freeze()
        libmilter = threading.Thread(target=callbacks.serve, args=[self], daemon=True)
        libmilter.start()
        threading.Thread(target=self._obey, args=[orders], daemon=True).start()
        while libmilter.is_alive():
            self.board.beat(self.number)
            batch = self._next_batch()
            scanner = self.scanner
            if scanner.refresh():
                self._announce()
            if batch:
                _scan_all(scanner, batch)

    def scan(self, message: Message, blocked: str | None) -> Decision | str:
        if blocked:
            return self.scanner.certain(blocked, message.recipients)
        if not message.failure:
            message.done.acquire()
            self.waiting.put(message)
            message.done.acquire(timeout=SCAN_SECONDS)
        outcome = message.failure or message.outcome
        return f"error: {outcome}" if isinstance(outcome, str) else outcome

    def count(self, outcome: str, seconds: float) -> None:
        self.board.count(self.number, outcome, seconds)

    def _next_batch(self) -> list[Message]:
        """Whatever is waiting: a batch costs less a message, and nobody waits for one to fill."""
        batch, size = [], 0
        with suppress(queue.Empty):
            batch.append(self.waiting.get(timeout=1))
            if callbacks.load()[0] > 1 + self.waiting.qsize():
                os.sched_yield()  # sessions with input in hand get to the end of their messages
            while len(batch) < BATCH and (size := size + batch[-1].size) < _BATCH_BYTES and not self.waiting.empty():
                batch.append(self.waiting.get_nowait())
        return batch

    def _announce(self) -> None:
        scanner = self.scanner
        if self.number == 0 and scanner.trouble:
            rest = "the one in memory stays in use" if scanner.model else "mail passes unscored"
            log.warning("%s, so %s; run `milter-nb status`", scanner.trouble, rest)
        elif self.number == 0 and scanner.model:
            facts = scanner.model.facts
            log.info("using model %s, of %d spam and %d ham", facts.id, facts.spam, facts.ham)

    def _obey(self, orders: Iterator[Settings]) -> None:
        for settings in orders:
            scanner = Scanner(settings)
            scanner.model = scanner.model or self.scanner.model
            self.scanner = scanner
        listener.stop_accepting(self.door)
        began = busy = time.monotonic()
        while (now := time.monotonic()) < began + DRAIN_SECONDS:
            time.sleep(0.02)
            sessions, in_flight = callbacks.load()
            busy = now if in_flight else busy
            if not sessions or now > busy + _QUIET_SECONDS:
                break
        os._exit(0)


def _scan_all(scanner: Scanner, batch: list[Message]) -> None:
    try:
        _scan(scanner, batch)
    except Exception as error:
        for message in batch:
            message.outcome = whereabouts(error)
    for message in batch:
        message.done.release()


def _scan(scanner: Scanner, batch: list[Message]) -> None:
    readable, extracts = [], []
    for message in batch:
        try:
            extracts.append(scanner.reader.extract(message.raw()))
            readable.append(message)
        except Exception as error:  # it must not take the rest of its batch along
            message.outcome = whereabouts(error)
    if readable:
        decisions = scanner.judge(extracts, [message.recipients for message in readable])
        for message, decision in zip(readable, decisions, strict=True):
            message.outcome = decision
