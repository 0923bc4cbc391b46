"""Open the milter's socket, and let the MTA reach it."""

import os
import shutil
import socket
from contextlib import suppress
from pathlib import Path

from milter_nb.config.settings import Milter
from milter_nb.daemon import callbacks, client, sockets
from milter_nb.errors import MilterNBError


def open_socket(settings: Milter) -> socket.socket:
    address = settings.socket
    with suppress(OSError), client.dial(address, 1):
        raise MilterNBError(f"something already listens on {address}; stop it, or change milter.socket")
    if address.is_unix:
        Path(address.host).parent.mkdir(0o755, parents=True, exist_ok=True)
    umask = os.umask(0o177)  # nobody may connect before the socket has its own mode
    try:
        listener = sockets.capture_listener(lambda: callbacks.listen(address))
    finally:
        os.umask(umask)
    if address.is_unix:
        _set_permissions(settings)
    return listener


def _set_permissions(settings: Milter) -> None:
    if settings.socket_group:
        try:
            shutil.chown(settings.socket.host, group=settings.socket_group)
        except (LookupError, OSError):
            raise MilterNBError(
                f"milter.socket_group ({settings.socket_group}) must be a group of this user; add the user to it"
            ) from None
    os.chmod(settings.socket.host, settings.socket_mode)
