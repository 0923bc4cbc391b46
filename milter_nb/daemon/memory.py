"""Cap a worker's memory, so that a message that needs too much costs only its own score.

Past the cap an allocation fails, which the scan reports as an error. Without
one, the kernel would kill the worker, and every message in it would pass.
"""

import resource
from pathlib import Path

_SCAN_BYTES = 512 << 20  # no known message needs more than 300 MB
_SESSION_BYTES = 1 << 20  # a message waits in memory only while it is small
_DEFAULT_STACK_BYTES = 8 << 20
_SPARE_SESSIONS = 4  # libmilter starts a session's thread before it tells us of the session


class MemoryCap:
    """The kernel counts the whole of each thread's stack, so the cap rises with the most sessions open at once."""

    def __init__(self) -> None:
        stack, _ = resource.getrlimit(resource.RLIMIT_STACK)
        self._per_session = _SESSION_BYTES + (_DEFAULT_STACK_BYTES if stack == resource.RLIM_INFINITY else stack)
        _size, _resident, _shared, _text, _libraries, data, _dirty = Path("/proc/self/statm").read_text().split()
        self._base = int(data) * resource.getpagesize() + _SCAN_BYTES
        self._most_sessions = -1
        self.allow_for(0)

    def allow_for(self, sessions: int) -> None:
        if sessions > self._most_sessions:
            self._most_sessions = sessions
            cap = self._base + (sessions + _SPARE_SESSIONS) * self._per_session
            _, hard = resource.getrlimit(resource.RLIMIT_DATA)
            resource.setrlimit(resource.RLIMIT_DATA, (cap if hard == resource.RLIM_INFINITY else min(cap, hard), hard))
