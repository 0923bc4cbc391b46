"""Take our verdict off a held message, and let Postfix deliver it. MAIL_CONFIG chooses the instance.

The queue file is edited where it lies, and nothing is submitted or deleted. So there is never a second copy, the
envelope is the one that Postfix accepted, and no alias, always_bcc or milter applies again. If `release` fails or is
killed, the message is whole, and either on its way or still held.
"""

import fcntl
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from milter_nb.errors import MilterNBError
from milter_nb.policy import marking
from milter_nb.release import queue_file
from milter_nb.release.queue_file import UnexpectedFormatError, Write

#: The folder from which a released message counts as learned.
PLACE = "the hold queue"
_SECONDS = 60
_HELD = re.compile(rb"\*\*\* ENVELOPE RECORDS (hold/\S+)")
_RECIPIENT = re.compile(rb"(?m)^(?:original_recipient: (.*)\n)?recipient: (.*)$")
_CREATE_TIME = re.compile(rb"(?m)^create_time: .*\n")


class PostfixError(MilterNBError):
    """One of Postfix's programs failed."""


class Released(NamedTuple):
    #: The message as it will be delivered.
    raw: bytes
    #: As the sender gave them, before any alias.
    recipients: list[str]


class _Contents(NamedTuple):
    """A queue file as Postfix itself reads it."""

    #: Without its create_time, which we renew.
    envelope: bytes
    header: bytes
    body: bytes


def release(queue_id: str, subject_tag: str | None) -> Released:
    """It moves to the deferred queue, and is due at once."""
    path = _held_path(queue_id)
    with _locked(path) as file:
        try:
            contents = _unmark(file, subject_tag)
        except UnexpectedFormatError as error:
            raise MilterNBError(
                f"{queue_id} stays held, because {error}; `postsuper -H {queue_id}` delivers it still marked as spam"
            ) from None
        _take_off_hold(path, file)
    recipients = [os.fsdecode(original or final) for original, final in _RECIPIENT.findall(contents.envelope)]
    return Released(contents.header + contents.body, list(dict.fromkeys(recipients)))


def start_queue_run() -> None:
    """For the deferred mail that is due, as Postfix does every few minutes. It fails if Postfix is stopped."""
    _postfix("postkick", "public", _setting("queue_service_name"), "D")


def held_ids() -> set[str] | None:
    """What Postfix holds, or else Sendmail. None if neither says."""
    with suppress(PostfixError, subprocess.TimeoutExpired):
        messages = map(json.loads, _postfix("postqueue", "-j").decode(errors="replace").splitlines())
        return {message["queue_id"] for message in messages if message["queue_name"] == "hold"}
    with suppress(PostfixError, subprocess.TimeoutExpired):
        return set(re.findall(r"(?m)^\w+", _postfix("mailq", "-qQ").decode(errors="replace")))
    return None


def _held_path(queue_id: str) -> Path:
    if not re.fullmatch(r"[0-9A-Za-z]+", queue_id):
        raise MilterNBError(f"{queue_id} is not a queue id; `milter-nb history --held` lists them")
    held = _HELD.match(_postfix("postcat", "-qe", queue_id))
    if held is None:
        raise _not_held(queue_id)
    return Path(_setting("queue_directory"), os.fsdecode(held[1]))


def _not_held(queue_id: str) -> MilterNBError:
    return MilterNBError(f"{queue_id} is not held; `postqueue -p` marks held mail with !")


@contextmanager
def _locked(path: Path) -> Iterator[IO[bytes]]:
    """With the lock that Postfix's queue manager and delivery agents also take."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    except FileNotFoundError:
        raise _not_held(path.name) from None
    with open(descriptor, "r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MilterNBError(f"{path.name} is already being released or delivered; see `postqueue -p`") from None
        if not path.exists():  # another release has just finished
            raise _not_held(path.name)
        yield file


def _unmark(file: IO[bytes], subject_tag: str | None) -> _Contents:
    """The edit is tried on a copy first, and made only if Postfix reads that copy as we intend."""
    original, line_limit = file.read(), int(_setting("line_length_limit"))
    renewal = queue_file.new_lifetime(original, int(time.time()))
    with tempfile.TemporaryFile() as copy:
        _write(copy, [Write(0, original)])
        held = _contents(copy)
        intended = held._replace(header=marking.as_released(held.header, subject_tag))
        writes = [renewal, *queue_file.new_header(original, intended.header, line_limit)]
        _write(copy, writes)
        if _contents(copy) != intended:
            raise UnexpectedFormatError("postcat does not read an edited copy as intended")
    _write(file, writes)
    return intended


def _take_off_hold(path: Path, file: IO[bytes]) -> None:
    """The file says what happened: postsuper succeeds if it finds nothing, and fails if it cannot log its success."""
    cause = "postsuper did not move it; see Postfix's log"
    try:
        _postfix("postsuper", "-H", path.name, "hold")
    except PostfixError as error:
        cause = str(error)
    if path.exists():
        raise MilterNBError(f"{path.name} stays held: {cause}")
    if os.fstat(file.fileno()).st_nlink == 0:  # not by delivery, which waits for our lock
        raise MilterNBError(f"{path.name} was deleted meanwhile; see Postfix's log")


def _write(file: IO[bytes], writes: list[Write]) -> None:
    """Each is on the disk before the next is made."""
    for offset, data in writes:
        file.seek(offset)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _contents(file: IO[bytes]) -> _Contents:
    def postcat(option: str) -> bytes:
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        return _postfix("postcat", option, stdin=file.fileno())

    header = postcat("-h")
    body = postcat("-bh")[len(header) :]  # -b alone takes the rest of a long header line for the body
    return _Contents(_CREATE_TIME.sub(b"", postcat("-e")), header, body)


def _setting(name: str) -> str:
    return os.fsdecode(_postfix("postconf", "-xh", name)).strip()


def _postfix(name: str, *arguments: str, stdin: int = subprocess.DEVNULL) -> bytes:
    program = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")
    if program is None:
        raise PostfixError("release needs Postfix; docs/operations.md has the steps for Sendmail")
    # SIGPIPE stays ignored, or postkick dies of it whenever the queue manager is quick to hang up.
    done = subprocess.run(
        [program, *arguments], stdin=stdin, capture_output=True, timeout=_SECONDS, restore_signals=False
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise PostfixError(f"{cause}; check the queue id with `postqueue -p`, and run this as root")
    return done.stdout
