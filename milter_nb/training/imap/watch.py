"""Learn as people sort.

Spare connections listen on the folders where corrections show, and do nothing
but ask for their mailbox to be compared. Every mailbox is also compared each
poll interval, which covers the rest.
"""

import logging
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path
from typing import NamedTuple, NoReturn

from milter_nb.config import load
from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError, printable, safe_summary
from milter_nb.sources.imap import waiting
from milter_nb.sources.imap.connection import Connection
from milter_nb.sources.imap.folders import Folder
from milter_nb.sources.imap.mailboxes import Mailbox, all_mailboxes
from milter_nb.sources.imap.roles import Role
from milter_nb.store import runs
from milter_nb.store.database import Access, OutdatedError, StoreError
from milter_nb.store.opening import connect
from milter_nb.training.compiling import Compiler
from milter_nb.training.imap import trainer
from milter_nb.training.imap.sync import Outcome, sync

log = logging.getLogger(__name__)

_MAX_LISTENERS = 4  # for one mailbox; Dovecot allows a user 10 connections, and Gmail 15
_MAX_BACK_OFF = 300  # seconds between tries at a server that is down
_REREAD_SECONDS = 2  # how often the settings and users_file are read again
_GENERATION_SECONDS = 5  # how often the store is asked whether it has been restored
_PUBLISH_SECONDS = 10  # how often the store is checked for what other commands, or time, have changed


class _Finished(NamedTuple):
    mailbox: Mailbox
    outcome: Outcome


class _Changed(NamedTuple):
    mailbox: Mailbox


@dataclass
class _Watched:
    #: When it is next to be compared, on the monotonic clock.
    due: float = 0.0
    failures_in_a_row: int = 0
    last: Outcome | None = None
    max_listeners: int = 0
    #: Setting an event ends that folder's listener.
    listeners: dict[Folder, threading.Event] = field(default_factory=dict)


def watch(settings: Settings, file: Path | None) -> NoReturn:
    """A change to the settings file takes effect by itself, and after a restore every mailbox is compared again."""
    while True:
        settings = _Watcher(settings, file).run()


class _Watcher:
    def __init__(self, settings: Settings, file: Path | None) -> None:
        trainer.need_accounts(settings)
        with connect(settings, Access.CREATE) as database:
            self.generation = database.generation()
        self.file, self.settings_problem = file, ""
        self.settings, self.compiler = settings, Compiler(settings)
        self.watched: dict[Mailbox, _Watched] = {}
        self.listing_failures: list[str] = []
        has_command = any(account.users_command for account in settings.imap.accounts)
        self.listing_seconds = max(_REREAD_SECONDS, settings.imap.poll_interval if has_command else 0)
        self.readers = 1
        self.busy: set[Mailbox] = set()
        self.events: queue.SimpleQueue[_Finished | _Changed] = queue.SimpleQueue()

    def run(self) -> Settings:
        """Returns the settings to start again with, once they or the store's generation have changed."""
        reread_at = list_at = publish_at = 0.0
        check_at = time.monotonic() + _GENERATION_SECONDS
        while True:
            if time.monotonic() >= check_at:
                if self._is_outdated():
                    log.info("the store was restored, or an account was erased from it")
                    self._stop()
                    return self._settings_now()
                check_at = time.monotonic() + _GENERATION_SECONDS
            if time.monotonic() >= reread_at:
                if (settings := self._settings_now()) != self.settings:
                    log.info("the settings have changed")
                    self._stop()
                    return settings
                reread_at = time.monotonic() + _REREAD_SECONDS
            if time.monotonic() >= list_at:
                self._follow_users()
                list_at = time.monotonic() + self.listing_seconds
            self._start_due()
            try:
                event = self.events.get(timeout=0.5)
            except queue.Empty:
                continue
            if isinstance(event, _Changed):
                if event.mailbox in self.watched:
                    self.watched[event.mailbox].due = 0.0
                continue
            if self._finish(event.mailbox, event.outcome):
                publish_at = 0.0
            if time.monotonic() >= publish_at and self.events.empty() and self._publish():
                publish_at = time.monotonic() + min(_PUBLISH_SECONDS, self.settings.imap.poll_interval)

    def _is_outdated(self) -> bool:
        try:
            with connect(self.settings, Access.READ) as database:
                return database.generation() != self.generation
        except StoreError:
            return False  # whatever next needs the store reports it

    def _settings_now(self) -> Settings:
        try:
            settings = load.load(self.file)
            trainer.need_accounts(settings)
        except MilterNBError as error:
            if str(error) != self.settings_problem:
                self.settings_problem = str(error)
                log.error("the old settings stay in force: %s", printable(self.settings_problem))
            return self.settings
        return settings

    def _stop(self) -> None:
        for mailbox in self.watched:
            self._listen(mailbox, [])
        while self.busy:
            if isinstance(event := self.events.get(), _Finished):
                self.busy.discard(event.mailbox)

    def _follow_users(self) -> None:
        listed = all_mailboxes(self.settings)
        for failure in listed.failures if listed.failures != self.listing_failures else ():
            log.error("%s", printable(failure))
        self.listing_failures = listed.failures
        # While a list cannot be read, its users stay as they were.
        wanted = dict.fromkeys([*listed.mailboxes, *(self.watched if listed.failures else ())])
        if wanted.keys() == self.watched.keys():
            return
        for mailbox in self.watched.keys() - wanted.keys():
            self._listen(mailbox, [])
        self.watched = {mailbox: self.watched.get(mailbox) or _Watched() for mailbox in wanted}
        count, allowed = max(1, len(wanted)), self.settings.imap.connections
        self.readers = max(1, min(trainer.MAX_READERS, count, allowed // 4))
        each, left_over = divmod(allowed - self.readers, count)
        for number, (mailbox, watched) in enumerate(self.watched.items()):
            watched.max_listeners = min(_MAX_LISTENERS, each + (number < left_over))
            self._listen(mailbox, watched.last.folders if watched.last else [])

    def _start_due(self) -> None:
        now = time.monotonic()
        ready = [
            mailbox for mailbox, watched in self.watched.items() if watched.due <= now and mailbox not in self.busy
        ]
        ready.sort(key=lambda mailbox: self.watched[mailbox].due)
        for mailbox in ready[: max(0, self.readers - len(self.busy))]:
            self.busy.add(mailbox)
            self.watched[mailbox].due = inf
            _in_thread(partial(self._compare, mailbox))

    def _compare(self, mailbox: Mailbox) -> None:
        self.events.put(_Finished(mailbox, sync(self.settings, mailbox, time.time(), self.generation, lambda _: None)))

    def _finish(self, mailbox: Mailbox, outcome: Outcome) -> bool:
        """Returns whether there may be something new to publish or record."""
        self.busy.discard(mailbox)
        watched = self.watched.get(mailbox)
        if watched is None:
            return True
        last, watched.last = watched.last, outcome
        has_news = last is None or (last.failures, last.warnings) != (outcome.failures, outcome.warnings)
        for problem in outcome.failures + outcome.warnings if has_news else ():
            log.error("%s", printable(problem))
        if outcome.tally.learned or outcome.tally.relabelled or (outcome.tally.skipped and not outcome.warnings):
            log.info("account %s: %s", printable(mailbox.name), outcome.tally)
        pause = max(1, self.settings.imap.poll_interval)
        if outcome.folders:  # the mailbox was reached, whatever went wrong with one folder
            watched.failures_in_a_row = 0
            self._listen(mailbox, outcome.folders)
        elif outcome.failures:
            watched.failures_in_a_row += 1
        if outcome.failures:
            pause = min(pause, _MAX_BACK_OFF) if outcome.folders else _back_off(watched.failures_in_a_row)
        watched.due = min(watched.due, time.monotonic() + pause)
        return has_news or outcome.has_changes

    def _listen(self, mailbox: Mailbox, folders: list[Folder]) -> None:
        """Junk shows moves in both directions, and INBOX shows keywords, so those two come first."""
        watched = self.watched[mailbox]
        wanted = (folders[:1] + sorted(folders[1:], key=lambda f: f.role is not Role.INBOX))[: watched.max_listeners]
        for folder in watched.listeners.keys() - set(wanted):
            watched.listeners.pop(folder).set()
        for folder in set(wanted) - watched.listeners.keys():
            stop = watched.listeners[folder] = threading.Event()
            _in_thread(partial(_listen, mailbox, folder, lambda: self.events.put(_Changed(mailbox)), stop))

    def _publish(self) -> bool:
        outcomes = [watched.last for watched in self.watched.values() if watched.last]
        failures = self.listing_failures + [text for outcome in outcomes for text in outcome.failures]
        try:
            with connect(self.settings, Access.CREATE) as database:
                database.rely_on(self.generation)  # or `runs` could name an account that has been erased
                self.compiler.publish(database)
                runs.record(database, failures, [text for outcome in outcomes for text in outcome.warnings])
        except OutdatedError:
            return False
        except (MilterNBError, OSError) as error:
            log.error("cannot publish: %s", printable(str(error)))
            return False
        return True


def _in_thread(job: Callable[[], None]) -> None:
    threading.Thread(target=job, daemon=True).start()


def _back_off(failures_in_a_row: int) -> float:
    return float(min(_MAX_BACK_OFF, 2 ** min(failures_in_a_row - 1, 10)))


def _listen(mailbox: Mailbox, folder: Folder, report: Callable[[], None], stop: threading.Event) -> None:
    failures_in_a_row = 0
    while not stop.is_set():
        began = time.monotonic()
        try:
            with Connection(mailbox) as connection:
                connection.examine(folder.wire_name)
                connection.ask(lambda client: waiting.report_changes(client, report, stop), tries=1)
        except Exception as error:
            failures_in_a_row = 1 if time.monotonic() - began > 60 else failures_in_a_row + 1
            pause = _back_off(failures_in_a_row)
            cause = str(error) if isinstance(error, MilterNBError) else safe_summary(error)
            log.warning("account %s: %s (retrying in %.0f s)", printable(mailbox.name), printable(cause), pause)
            if failures_in_a_row == 1:
                report()  # the folder may have been renamed
            stop.wait(pause)
