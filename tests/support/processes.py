import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

_reserved = deque()


class UnavailableError(Exception):
    """A server cannot run on this machine."""


def program(name, *folders):
    found = shutil.which(name, path=":".join([*map(str, folders), os.environ["PATH"], "/usr/sbin"]))
    if not found:
        raise UnavailableError(f"{name} is not installed")
    return found


def need_root(what):
    if os.geteuid():
        raise UnavailableError(f"{what} needs root")


def free_port():
    """It stays bound here, so that nothing else is given it. A server can still listen on it, by SO_REUSEADDR."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reserved.append(holder)
    if len(_reserved) > 50:
        _reserved.popleft().close()
    return holder.getsockname()[1]


def eventually(check, seconds=20):
    """The first true result."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return result


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def memory(pid, field):
    """In MB, from /proc/PID/status."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


class Scratch:
    """A folder that other users can enter, and the processes that run in it."""

    def __init__(self):
        self.dir = Path(tempfile.mkdtemp(prefix="nb-"))
        self.dir.chmod(0o755)
        self.processes = []

    def spawn(self, *argv, **options):
        with (self.dir / "log").open("ab") as log:
            # A session of its own: Postfix and Dovecot signal their whole group when they stop.
            process = subprocess.Popen(
                list(map(str, argv)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )
        self.processes.append(process)
        return process

    @property
    def log(self):
        return (self.dir / "log").read_text(errors="replace")

    def stop(self):
        while self.processes:
            process = self.processes.pop()
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.dir, ignore_errors=True)
