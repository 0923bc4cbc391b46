"""Start the workers, replace those that die or hang, reload on SIGHUP and drain on SIGTERM.

This process has no threads, so that it can fork at any time.
"""

import logging
import os
import queue
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from milter_nb.config import load
from milter_nb.config.settings import Settings
from milter_nb.daemon import listening
from milter_nb.daemon.children import Child
from milter_nb.daemon.counters import Counters
from milter_nb.daemon.worker import DRAIN_SECONDS, SCAN_SECONDS, Worker
from milter_nb.errors import MilterNBError, printable

log = logging.getLogger(__name__)

_STUCK_SECONDS = SCAN_SECONDS + 1
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_SIGNALS = {signal.SIGHUP, signal.SIGCHLD, *_STOP_SIGNALS}
_NEED_RESTART = ("socket", "socket_mode", "socket_group", "workers")
_RETRY_SECONDS = 60  # after a helper has failed, so that it does not flood the log


class Supervisor:
    def __init__(self, settings: Settings, file: Path | None) -> None:
        self.settings, self.file = settings, file
        self.cores = sorted(os.sched_getaffinity(0))
        count = settings.milter.workers or len(self.cores)
        self.counters = Counters(count)
        self.workers = [Child(f"worker {number}", partial(self._work, number)) for number in range(count)]
        self.follower = Child("fetching models", partial(self._help, self._follow_store))
        self.exporter = Child("the metrics server", partial(self._help, self._export))
        self.helpers = [self.follower, self.exporter]
        #: By helper, when it may next be tried after a failure.
        self.retry_at: dict[Child, float] = {}
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        self.listener = listening.open_socket(settings.milter)

    def run(self) -> None:
        self._check_children()
        log.info("listening on %s with %d workers", printable(str(self.settings.milter.socket)), len(self.workers))
        _notify("READY=1")
        while True:
            caught = signal.sigtimedwait(_SIGNALS, 1)
            if caught and caught.si_signo in _STOP_SIGNALS:
                break
            if caught and caught.si_signo == signal.SIGHUP:
                self._reload()
            self._check_children()
            _notify("WATCHDOG=1")
        self._stop()

    def _check_children(self) -> None:
        for number, worker in enumerate(self.workers):
            if (code := worker.reap()) is not None:
                log.error("%s ended (%d) and is being replaced", worker.name, code)
                self.counters.count_restart(number)
            elif worker.pid and self.counters.silence(number) > _STUCK_SECONDS:
                log.error("%s is stuck", worker.name)
                worker.kill()
            if worker.may_start:
                self.counters.beat(number)
                worker.start()
        for helper in self.helpers:
            if helper.reap():
                self.retry_at[helper] = time.monotonic() + _RETRY_SECONDS
            if helper.may_start and time.monotonic() > self.retry_at.get(helper, 0) and self._needs(helper):
                helper.start()

    def _needs(self, helper: Child) -> bool:
        return bool(self.settings.store.url if helper is self.follower else self.settings.metrics.listen)

    def _reload(self) -> None:
        _notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            settings = load.load(self.file)
        except MilterNBError as error:
            for line in str(error).splitlines():
                log.error("the old settings stay in force: %s", printable(line))
        else:
            for name in _NEED_RESTART:
                if getattr(settings.milter, name) != getattr(self.settings.milter, name):
                    log.warning("milter.%s changes at the next restart", name)
            fixed = {name: getattr(self.settings.milter, name) for name in _NEED_RESTART}
            self.settings = settings._replace(milter=settings.milter._replace(**fixed))
            for child in (*self.workers, *self.helpers):
                child.reload(self.settings)
            self.retry_at = {}
            log.info("reloaded the settings")
        _notify("READY=1")

    def _stop(self) -> None:
        _notify("STOPPING=1")
        log.info("stopping, once the messages in flight are answered")
        if self.settings.milter.socket.is_unix:
            with suppress(OSError):
                os.unlink(self.settings.milter.socket.host)
        self.listener.close()
        children = [*self.workers, *self.helpers]
        for child in children:
            child.ask_to_stop()
        deadline = time.monotonic() + DRAIN_SECONDS + 2
        while any(child.pid for child in children):
            signal.sigtimedwait([signal.SIGCHLD], 0.1)
            for child in children:
                if child.reap() is None and time.monotonic() > deadline:
                    child.kill()

    def _work(self, number: int, reloads: Iterator[Settings]) -> None:
        with suppress(OSError):  # a sandbox may forbid these, which only costs speed
            # A worker's threads take turns at the interpreter lock, which costs 15% less CPU on one core.
            if len(self.workers) >= len(self.cores):
                os.sched_setaffinity(0, {self.cores[number % len(self.cores)]})
            # It costs 5% less again if a thread that wakes does not push aside the one that holds that lock.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        Worker(number, self.settings, self.counters, self.listener).run(reloads)

    def _help(self, job: Callable[[], object], reloads: Iterator[Settings]) -> None:
        """Run `job` until the next reload; the supervisor then starts it afresh."""
        self.listener.close()
        ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

        def run(task: Callable[[], object]) -> None:
            try:
                task()
                ended.put(None)
            except BaseException as error:
                ended.put(error)

        for task in (job, lambda: next(reloads, None)):
            threading.Thread(target=run, args=[task], daemon=True).start()
        if error := ended.get():
            raise error

    def _follow_store(self) -> None:
        from milter_nb.training import upkeep  # each helper imports its own, so that the workers stay small

        upkeep.follow(self.settings)

    def _export(self) -> None:
        from milter_nb.daemon import metrics

        if address := self.settings.metrics.listen:
            metrics.serve(self.settings, address, self.counters)


def _notify(state: str) -> None:
    """sd_notify(3)."""
    if path := os.environ.get("NOTIFY_SOCKET"):
        with (
            suppress(OSError),
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as systemd,
        ):
            systemd.sendto(state.encode(), "\0" + path[1:] if path.startswith("@") else path)
