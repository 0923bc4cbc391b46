"""Learn as people sort.

Spare connections idle on the folders where corrections show, and do nothing
but ring for their mailbox to be compared. Every mailbox is also compared each
poll interval, which covers the rest.
"""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

from imapclient import IMAPClient

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError, printable, whereabouts
from milter_nb.store.database import connect
from milter_nb.store.lessons import Lessons
from milter_nb.training.imap import trainer
from milter_nb.training.imap.connection import Mailbox, all_mailboxes, connected
from milter_nb.training.imap.sync import Outcome, sync
from milter_nb.training.publisher import Publisher

log = logging.getLogger(__name__)

_MAX_BELLS = 4  # a mailbox; Dovecot allows a user 10 connections, Gmail 15
_IDLE_SECONDS = 240  # RFC 2177 allows 29 minutes, but NAT routers forget sooner
_NOOP_SECONDS = 2
_MAX_BACK_OFF = 300
_CHANGES = (b"EXISTS", b"EXPUNGE", b"FETCH")


class Watcher:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.publisher = settings, Publisher(settings)
        self.mailboxes, failures = all_mailboxes(settings)
        self.failures = {"": failures}
        count, allowed = len(self.mailboxes), settings.imap.connections
        self.readers = max(1, min(trainer.MAX_READERS, count, allowed // 4))
        spare = allowed - self.readers
        self.bells = {m: min(_MAX_BELLS, spare // count + (i < spare % count)) for i, m in enumerate(self.mailboxes)}
        self.ringing: dict[Mailbox, set[str]] = {mailbox: set() for mailbox in self.mailboxes}
        self.due = dict.fromkeys(self.mailboxes, 0.0)
        self.setbacks = dict.fromkeys(self.mailboxes, 0)
        self.busy: set[Mailbox] = set()
        #: A mailbox with its outcome, or with None if it rang.
        self.events: queue.SimpleQueue[tuple[Mailbox, Outcome | None]] = queue.SimpleQueue()

    def run(self) -> NoReturn:
        for failure in self.failures[""]:
            log.error("%s", printable(failure))
        unpublished, tidy_at = False, 0.0
        while True:
            self._start_due()
            try:
                mailbox, outcome = self.events.get(timeout=0.5)
            except queue.Empty:
                continue
            if outcome is None:
                self.due[mailbox] = 0.0
                continue
            unpublished |= self._finish(mailbox, outcome)
            if self.events.empty() and (unpublished or time.monotonic() > tidy_at):
                unpublished, tidy_at = (
                    not self._publish(),
                    time.monotonic() + min(10, self.settings.imap.poll_interval),
                )

    def _start_due(self) -> None:
        now = time.monotonic()
        ready = sorted((m for m, at in self.due.items() if at <= now and m not in self.busy), key=self.due.__getitem__)
        for mailbox in ready[: self.readers - len(self.busy)]:
            self.busy.add(mailbox)
            self.due[mailbox] = float("inf")
            _thread(partial(self._read, mailbox))

    def _read(self, mailbox: Mailbox) -> None:
        self.events.put((mailbox, sync(self.settings, mailbox, time.time())))

    def _finish(self, mailbox: Mailbox, outcome: Outcome) -> bool:
        """Whether there is something new to publish or record."""
        self.busy.discard(mailbox)
        news = outcome.failures != self.failures.get(mailbox.name)
        self.failures[mailbox.name] = outcome.failures
        for failure in outcome.failures if news else ():
            log.error("%s", printable(failure))
        if changed := bool(outcome.tally.learned or outcome.tally.relabelled or outcome.tally.skipped):
            log.info("account %s: %s", printable(mailbox.name), outcome.tally)
        self.setbacks[mailbox] = self.setbacks[mailbox] + 1 if outcome.failures else 0
        pause = _back_off(self.setbacks[mailbox]) if outcome.failures else max(1, self.settings.imap.poll_interval)
        self.due[mailbox] = min(self.due[mailbox], time.monotonic() + pause)
        # Junk shows moves in both directions, and INBOX shows keywords.
        first = sorted(outcome.folders[1:], key=lambda folder: not folder.inbox)
        for folder in outcome.folders[:1] + first:
            if folder.name not in self.ringing[mailbox] and len(self.ringing[mailbox]) < self.bells[mailbox]:
                self.ringing[mailbox].add(folder.name)
                _thread(partial(_bell, mailbox, folder.name, lambda: self.events.put((mailbox, None))))
        return news or changed or bool(outcome.tally.known)

    def _publish(self) -> bool:
        try:
            with connect(self.settings, "create") as database:
                self.publisher.publish(database)
                Lessons(database).record_run([text for texts in self.failures.values() for text in texts])
        except (MilterNBError, OSError) as error:
            log.error("cannot publish: %s", printable(str(error)))
            return False
        return True


def _thread(job: Callable[[], None]) -> None:
    threading.Thread(target=job, daemon=True).start()


def _back_off(setbacks: int) -> float:
    return float(min(_MAX_BACK_OFF, 2 ** min(setbacks - 1, 10)))


def _bell(mailbox: Mailbox, folder: str, ring: Callable[[], None]) -> None:
    setbacks = 0
    while True:
        began = time.monotonic()
        try:
            with connected(mailbox) as client:
                client.select_folder(folder, readonly=True)
                (_idle if client.has_capability("IDLE") else _poll)(client, ring)
        except Exception as error:
            setbacks = 1 if time.monotonic() - began > 60 else setbacks + 1
            cause = str(error) if isinstance(error, MilterNBError) else whereabouts(error)
            log.warning(
                "account %s: %s (retrying in %.0f s)",
                *map(printable, (mailbox.name, cause)),
                _back_off(setbacks),
            )
            time.sleep(_back_off(setbacks))


def _idle(client: IMAPClient, ring: Callable[[], None]) -> NoReturn:
    while True:
        client.idle()
        ring()  # for whatever happened while nobody listened
        until = time.monotonic() + _IDLE_SECONDS
        while replies := client.idle_check(max(0, until - time.monotonic())):
            if _tell_of_change(replies):
                ring()
        client.idle_done()


def _poll(client: IMAPClient, ring: Callable[[], None]) -> NoReturn:
    ring()
    while True:
        time.sleep(_NOOP_SECONDS)
        if _tell_of_change(client.noop()[1]):
            ring()


def _tell_of_change(replies: Sequence[Sequence[object]]) -> bool:
    return any(len(reply) > 1 and reply[1] in _CHANGES for reply in replies)
