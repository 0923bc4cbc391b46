"""Ask the proving process about a message. It is started when it is first needed, and ends when we do."""

import pickle
import socket
import subprocess
import sys
import threading
import time

from milter_nb.proof.request import PROVEN, SECONDS, Request

_MAX_AT_ONCE = 32  # each is a process


class Prover:
    """Any thread may call it."""

    def __init__(self) -> None:
        self._room = threading.Semaphore(_MAX_AT_ONCE)
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._control: socket.socket | None = None

    def proves(self, request: Request, seconds: float = SECONDS) -> bool:
        """It never raises, and never takes longer than `seconds`."""
        deadline = time.monotonic() + min(seconds, SECONDS)
        if not self._room.acquire(timeout=_until(deadline)):
            return False
        try:
            with self._new_channel() as channel:
                channel.settimeout(_until(deadline))
                channel.sendall(pickle.dumps(request))
                channel.settimeout(_until(deadline))
                return channel.recv(len(PROVEN)) == PROVEN
        except OSError:
            return False
        finally:
            self._room.release()

    def _new_channel(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with self._lock, theirs:
            if not (self._control and self._process and self._process.poll() is None):
                self._control, its_input = socket.socketpair()
                self._control.setblocking(False)
                with its_input:
                    command = [sys.executable, "-P", "-m", "milter_nb.proof"]
                    self._process = subprocess.Popen(
                        command, stdin=its_input.fileno(), stdout=subprocess.DEVNULL, process_group=0
                    )
            socket.send_fds(self._control, [b"?"], [theirs.fileno()])
        return ours


def _until(deadline: float) -> float:
    return max(0.001, deadline - time.monotonic())
