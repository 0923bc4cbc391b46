"""The listening socket, which libmilter opens but does not hand over."""

import os
import shutil
import socket
import stat
from contextlib import suppress
from pathlib import Path

from milter_nb.config.settings import Milter
from milter_nb.daemon import callbacks, client
from milter_nb.errors import MilterNBError


def open_socket(settings: Milter) -> socket.socket:
    address = settings.socket
    with suppress(OSError), client.dial(address, 1):
        raise MilterNBError(f"something already listens on {address}; stop it, or change milter.socket")
    if not address.port:
        Path(address.host).parent.mkdir(0o755, parents=True, exist_ok=True)
    before, umask = _sockets(), os.umask(0o177)
    try:
        callbacks.listen(address)
    finally:
        os.umask(umask)
    listener = socket.socket(fileno=min(_sockets() - before))
    # A worker that lost the race to accept would otherwise wait there, deaf to shutdown.
    listener.setblocking(False)
    if address.port:
        # Connections inherit this. Without it, our edits and our verdict are 40 ms apart.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    else:
        _share(settings)
    return listener


def stop_accepting(listener: socket.socket) -> None:
    """Give libmilter a socket that nobody can reach, since stopping it would cut off its sessions."""
    with socket.socket(socket.AF_UNIX) as unreachable:
        unreachable.bind("")
        unreachable.listen(0)
        unreachable.setblocking(False)
        os.dup2(unreachable.fileno(), listener.fileno())


def _share(settings: Milter) -> None:
    if settings.socket_group:
        try:
            shutil.chown(settings.socket.host, group=settings.socket_group)
        except (LookupError, OSError):
            raise MilterNBError(
                f"milter.socket_group ({settings.socket_group}) must be a group of this user; add the user to it"
            ) from None
    os.chmod(settings.socket.host, settings.socket_mode)


def _sockets() -> set[int]:
    found = set()
    for descriptor in range(256):
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                found.add(descriptor)
    return found
