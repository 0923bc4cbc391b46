"""Child processes that are told of reloads by the supervisor, and end with it."""

import logging
import os
import pickle
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NoReturn

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError, printable, safe_summary

log = logging.getLogger(__name__)

#: It is given the settings of each reload. They end when it is to stop, or when the supervisor has died.
Job = Callable[[Iterator[Settings]], object]

_RESTART_SECONDS = 1.0  # between two starts, so that a child that dies at once does not spin
_SEND_SECONDS = 2  # a child that takes no settings for this long is stuck
#: The supervisor's end of each child's channel. A new child closes them all, or none would notice the supervisor die.
_channels: set[socket.socket] = set()


class Child:
    def __init__(self, name: str, job: Job) -> None:
        self.name, self._job = name, job
        self.pid = 0
        self._started = float("-inf")
        self._channel: socket.socket | None = None

    @property
    def may_start(self) -> bool:
        return not self.pid and time.monotonic() > self._started + _RESTART_SECONDS

    def start(self) -> None:
        ours, theirs = socket.socketpair()
        self._started, self._channel = time.monotonic(), ours
        _channels.add(ours)
        self.pid = os.fork()
        if not self.pid:
            self._run(theirs)
        theirs.close()
        ours.settimeout(_SEND_SECONDS)

    def reload(self, settings: Settings) -> None:
        try:
            if self._channel:
                self._channel.sendall(pickle.dumps(settings))
        except OSError:
            self.kill()

    def ask_to_stop(self) -> None:
        if self._channel:
            _channels.discard(self._channel)
            self._channel.close()
            self._channel = None

    def kill(self) -> None:
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)

    def reap(self) -> int | None:
        """Its exit code, if it has just ended."""
        pid, status = os.waitpid(self.pid, os.WNOHANG) if self.pid else (0, 0)
        if not pid:
            return None
        self.pid = 0
        self.ask_to_stop()
        return os.waitstatus_to_exitcode(status)

    def _run(self, channel: socket.socket) -> NoReturn:
        status = 1
        try:
            # libmilter stops on SIGHUP and SIGINT, so those meant for the supervisor must not reach it.
            os.setpgid(0, 0)
            signal.signal(signal.SIGTTOU, signal.SIG_IGN)
            for other in _channels:
                other.close()
            self._job(_reloads(channel))
            status = 0
        except MilterNBError as error:
            log.error("%s", printable(str(error)))
        except BaseException as error:
            log.error("%s failed: %s", self.name, safe_summary(error))
        finally:
            os._exit(status)  # a forked child must never return into its parent's code


def _reloads(channel: socket.socket) -> Iterator[Settings]:
    with suppress(EOFError, OSError, pickle.UnpicklingError), channel.makefile("rb") as stream:
        while True:
            yield pickle.load(stream)
