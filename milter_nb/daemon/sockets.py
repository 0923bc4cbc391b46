"""Everything that reaches behind libmilter's back, to sockets that it opens but does not hand over.

libmilter has no call that gives a descriptor, so they are found by scanning.
Three things need one:

- Several workers can share the listening socket only if it does not block.
- libmilter can stop accepting only by cutting off its sessions, so `dup2` puts
  an unreachable socket in the place of the real one instead.
- Two TCP options each save a stall of 40 ms a message.
"""

import os
import socket
import stat
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_REPLY_GONE_SECONDS = 0.001


def capture_listener(open_socket: Callable[[], None]) -> socket.socket:
    """The socket that `open_socket` has libmilter open."""
    before = _open_sockets()
    open_socket()
    listener = socket.socket(fileno=min(_open_sockets() - before))
    # A worker that lost the race to accept would otherwise wait there, deaf to shutdown.
    listener.setblocking(False)
    if listener.family != socket.AF_UNIX:
        # Connections inherit this. Without it, our edits and our verdict are 40 ms apart.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def stop_accepting(listener: socket.socket) -> None:
    with socket.socket(socket.AF_UNIX) as unreachable:
        unreachable.bind("")
        unreachable.listen(0)
        unreachable.setblocking(False)
        os.dup2(unreachable.fileno(), listener.fileno())


class QuickAcks:
    """Spares Sendmail two stalls a message over TCP.

    After each of our replies the kernel delays its acknowledgements, and Sendmail
    holds back its next writes until one comes. TCP_QUICKACK ends that, but only if
    it is set after the reply has gone, which is after the callback has returned.
    Which descriptor a session has is not known, so all are set.
    """

    def __init__(self) -> None:
        self._due = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def after_reply(self) -> None:
        self._due.set()

    def _run(self) -> None:
        while self._due.wait():
            self._due.clear()
            time.sleep(_REPLY_GONE_SECONDS)
            for descriptor in _open_sockets():
                _acknowledge_at_once(descriptor)


def _acknowledge_at_once(descriptor: int) -> None:
    with suppress(OSError):
        connection = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 0, descriptor)
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        finally:
            connection.detach()


def _open_sockets() -> set[int]:
    found = set()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                found.add(descriptor)
    return found
