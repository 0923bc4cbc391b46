"""Child processes that take their orders from the supervisor, and end with it."""

import logging
import os
import pickle
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from milter_nb.config.settings import Settings
from milter_nb.errors import whereabouts

log = logging.getLogger(__name__)

#: It is given the settings of each reload. They end when it is to stop, or the supervisor has died.
Job = Callable[[Iterator[Settings]], object]

_RESTART_SECONDS = 1.0
_lines: set[socket.socket] = set()


class Child:
    def __init__(self, name: str, job: Job) -> None:
        self.name, self.job = name, job
        self.pid = 0
        self.started = float("-inf")
        self.line: socket.socket | None = None

    @property
    def may_start(self) -> bool:
        return not self.pid and time.monotonic() > self.started + _RESTART_SECONDS

    def start(self) -> None:
        ours, theirs = socket.socketpair()
        self.started, self.line = time.monotonic(), ours
        _lines.add(ours)
        self.pid = os.fork()
        if self.pid:
            theirs.close()
            ours.settimeout(2)
            return
        try:
            # libmilter stops on SIGHUP and SIGINT, so those meant for the supervisor must not reach it.
            os.setpgid(0, 0)
            signal.signal(signal.SIGTTOU, signal.SIG_IGN)
            for line in _lines:
                line.close()
            self.job(_orders(theirs))
        except BaseException as error:
            log.error("%s failed: %s", self.name, whereabouts(error))
        finally:
            os._exit(1)

    def order(self, settings: Settings) -> None:
        try:
            if self.line:
                self.line.sendall(pickle.dumps(settings))
        except OSError:
            self.kill()

    def dismiss(self) -> None:
        if self.line:
            _lines.discard(self.line)
            self.line.close()
            self.line = None

    def kill(self) -> None:
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)

    def reap(self) -> int | None:
        """Its exit code, if it has just ended."""
        pid, status = os.waitpid(self.pid, os.WNOHANG) if self.pid else (0, 0)
        if not pid:
            return None
        self.pid = 0
        self.dismiss()
        return os.waitstatus_to_exitcode(status)


def _orders(line: socket.socket) -> Iterator[Settings]:
    with suppress(EOFError, OSError, pickle.UnpicklingError), line.makefile("rb") as stream:
        while True:
            yield pickle.load(stream)
