"""Wait for a folder to change: in IDLE (RFC 2177), or by polling where the server has none."""

import threading
import time
from collections.abc import Callable, Sequence

from imapclient import IMAPClient

_IDLE_SECONDS = 240  # the RFC allows 29 minutes, but NAT routers forget sooner
_POLL_SECONDS = 2
_CHANGES = (b"EXISTS", b"EXPUNGE", b"FETCH")


def report_changes(client: IMAPClient, report: Callable[[], None], stop: threading.Event) -> None:
    """Call `report` whenever the open folder may have changed, until `stop` is set or the line drops."""
    if client.has_capability("IDLE"):
        while not stop.is_set():
            _idle(client, report, stop)
        return
    report()  # for whatever happened while nobody listened
    while not stop.wait(_POLL_SECONDS):
        if _tell_of_change(client.noop()[1]):
            report()


def _idle(client: IMAPClient, report: Callable[[], None], stop: threading.Event) -> None:
    client.idle()
    report()  # for whatever happened while nobody listened
    until = time.monotonic() + _IDLE_SECONDS
    while time.monotonic() < until and not stop.is_set():
        began = time.monotonic()
        replies = client.idle_check(_POLL_SECONDS)
        if _tell_of_change(replies):
            report()
        elif not replies and time.monotonic() - began < _POLL_SECONDS / 2:
            break  # IMAPClient returns at once with nothing when the line has dropped; ending IDLE will tell
    client.idle_done()


def _tell_of_change(replies: Sequence[Sequence[object]]) -> bool:
    return any(len(reply) > 1 and reply[1] in _CHANGES for reply in replies)
