"""The proving process. It is sent a socket for each request, and forks to answer it.

The DKIM library can be made to spend minutes on one message, and only a process
of its own can be cut off without harm to other mail.
"""

import os
import pickle
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

from milter_nb.proof import checks
from milter_nb.proof.request import PROVEN, SECONDS, Request


def serve(control: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # which has the kernel reap the children
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as channel:
            if not os.fork():
                try:
                    _answer(channel)
                finally:
                    os._exit(0)  # a forked child must never return into its parent's code


def _answer(channel: socket.socket) -> None:
    signal.setitimer(signal.ITIMER_REAL, SECONDS)  # the signal ends the process
    os.nice(10)
    request: Request = pickle.load(channel.makefile("rb"))
    checks.use_name_servers(request.name_servers)
    # All at once, so that one slow name server does not cost another check its turn.
    pool = ThreadPoolExecutor()
    for check in as_completed([pool.submit(each) for each in checks.checks_for(request)]):
        if not check.exception() and check.result():
            channel.sendall(PROVEN)
            return


serve(socket.socket(fileno=sys.stdin.fileno()))
