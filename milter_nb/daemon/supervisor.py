"""Start the workers, replace those that die or hang, reload on SIGHUP and drain on SIGTERM.

This process has no threads, so that it can fork at any time.
"""

import logging
import os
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
from milter_nb.daemon import listener
from milter_nb.daemon.board import Board
from milter_nb.daemon.children import Child
from milter_nb.daemon.worker import DRAIN_SECONDS, SCAN_SECONDS, Worker
from milter_nb.errors import MilterNBError, printable

log = logging.getLogger(__name__)

_STUCK_SECONDS = SCAN_SECONDS + 1
_SIGNALS = {signal.SIGHUP, signal.SIGTERM, signal.SIGINT, signal.SIGCHLD}
_NEED_RESTART = ("socket", "socket_mode", "socket_group", "workers")


class Supervisor:
    def __init__(self, settings: Settings, file: Path | None) -> None:
        self.settings, self.file = settings, file
        self.cores = sorted(os.sched_getaffinity(0))
        count = settings.milter.workers or len(self.cores)
        self.board = Board(count)
        self.workers = [Child(f"worker {number}", partial(self._work, number)) for number in range(count)]
        self.keeper = Child("the model's keeper", partial(self._assist, self._keep))
        self.exporter = Child("the metrics server", partial(self._assist, self._export))
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        self.door = listener.open_socket(settings.milter)

    def run(self) -> None:
        self._tend()
        log.info("listening on %s with %d workers", printable(str(self.settings.milter.socket)), len(self.workers))
        _notify("READY=1")
        while not (caught := signal.sigtimedwait(_SIGNALS, 1)) or caught.si_signo in (
            signal.SIGHUP,
            signal.SIGCHLD,
        ):
            if caught and caught.si_signo == signal.SIGHUP:
                self._reload()
            self._tend()
            _notify("WATCHDOG=1")
        self._stop()

    def _tend(self) -> None:
        for number, worker in enumerate(self.workers):
            if (code := worker.reap()) is not None:
                log.error("%s ended (%d) and is being replaced", worker.name, code)
                self.board.count_restart(number)
            elif worker.pid and self.board.silence(number) > _STUCK_SECONDS:
                log.error("%s is stuck", worker.name)
                worker.kill()
            if worker.may_start:
                self.board.beat(number)
                worker.start()
        for helper in (self.keeper, self.exporter):
            helper.reap()
            if helper.may_start and (helper is self.keeper or self.settings.metrics.listen):
                helper.start()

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
            for child in (*self.workers, self.keeper, self.exporter):
                child.order(self.settings)
            log.info("reloaded the settings")
        _notify("READY=1")

    def _stop(self) -> None:
        _notify("STOPPING=1")
        log.info("stopping, once the messages in flight are answered")
        if not self.settings.milter.socket.port:
            with suppress(OSError):
                os.unlink(self.settings.milter.socket.host)
        self.door.close()
        children = [*self.workers, self.keeper, self.exporter]
        for child in children:
            child.dismiss()
        deadline = time.monotonic() + DRAIN_SECONDS + 2
        while any(child.pid for child in children):
            signal.sigtimedwait([signal.SIGCHLD], 0.1)
            for child in children:
                if child.reap() is None and time.monotonic() > deadline:
                    child.kill()

    def _work(self, number: int, orders: Iterator[Settings]) -> None:
        with suppress(OSError):  # a sandbox may forbid these, which only costs speed
            # A worker's threads take turns at one lock, and on one core they do so far more cheaply.
            if len(self.workers) >= len(self.cores):
                os.sched_setaffinity(0, {self.cores[number % len(self.cores)]})
            # And a thread that wakes should not push aside the one that holds that lock.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        Worker(number, self.settings, self.board, self.door).run(orders)

    def _assist(self, job: Callable[[], object], orders: Iterator[Settings]) -> None:
        """Run `job` until the next order; the supervisor then starts it afresh."""

        def end() -> None:
            next(orders, None)
            os._exit(0)

        self.door.close()
        threading.Thread(target=end, daemon=True).start()
        try:
            job()
        except MilterNBError as error:
            log.error("%s", printable(str(error)))
            threading.Event().wait()

    def _keep(self) -> None:
        from milter_nb.daemon import keeper

        keeper.keep(self.settings)

    def _export(self) -> None:
        from milter_nb.daemon import metrics

        if address := self.settings.metrics.listen:
            metrics.serve(self.settings, address, self.board)


def _notify(state: str) -> None:
    """sd_notify(3)."""
    if path := os.environ.get("NOTIFY_SOCKET"):
        with (
            suppress(OSError),
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as line,
        ):
            line.sendto(state.encode(), "\0" + path[1:] if path.startswith("@") else path)
