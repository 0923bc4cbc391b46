"""Spare Sendmail two 40 ms stalls a message over TCP.

After each of our replies the kernel delays its acknowledgements, and Sendmail
holds back its next writes until one comes. TCP_QUICKACK ends that, but only if
it is set after the reply has gone, which is after the callback has returned.
libmilter does not say which descriptor a session has, so all are set.
"""

import os
import socket
import threading
import time
from contextlib import suppress

_REPLY_GONE_SECONDS = 0.001


class Hastener:
    def __init__(self) -> None:
        self._due = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def after_reply(self) -> None:
        self._due.set()

    def _run(self) -> None:
        while self._due.wait():
            self._due.clear()
            time.sleep(_REPLY_GONE_SECONDS)
            with suppress(OSError):
                for name in os.listdir("/proc/self/fd"):
                    _hasten(int(name))


def _hasten(descriptor: int) -> None:
    with suppress(OSError):
        link = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 0, descriptor)
        try:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        finally:
            link.detach()
