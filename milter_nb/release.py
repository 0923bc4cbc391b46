"""Deliver a message from Postfix's hold queue as good mail. MAIL_CONFIG chooses the instance.

The held copy carries our spam headers, so as it is it would be filed into Junk.
It is submitted again without them, and only then deleted.
"""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError
from milter_nb.modelfile import tickets
from milter_nb.policy import marking

_SECONDS = 60
_HELD = re.compile(rb"\*\*\* ENVELOPE RECORDS (?:\S*/)?hold/")


class Held(NamedTuple):
    raw: bytes
    sender: str
    recipients: list[str]


def held_message(queue_id: str) -> Held:
    if not re.fullmatch(r"[0-9A-Za-z]+", queue_id):
        raise MilterNBError(f"{queue_id} is not a queue id; `milter-nb history --verdict quarantine` lists them")
    envelope = _postfix("postcat", "-qe", queue_id)
    if not _HELD.match(envelope):
        raise MilterNBError(f"{queue_id} is not held; `postqueue -p` marks held mail with !")

    def values(name: bytes) -> list[str]:
        return list(dict.fromkeys(map(os.fsdecode, re.findall(rb"(?m)^%s: ?(.*)$" % name, envelope))))

    # As the sender gave them, or aliases would be expanded twice.
    recipients = list(filter(None, values(b"original_recipient"))) or values(b"recipient")
    return Held(_postfix("postcat", "-qbh", queue_id), values(b"sender")[0], recipients)


def deliver(settings: Settings, queue_id: str, held: Held) -> None:
    raw = marking.as_released(held.raw, tickets.issue(settings.state_dir), settings.milter.subject_tag)
    _postfix("sendmail", "-i", "-f", held.sender or "<>", "--", *held.recipients, message=raw)
    _postfix("postsuper", "-d", queue_id, "hold")


def _postfix(name: str, *arguments: str, message: bytes = b"") -> bytes:
    program = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")
    if program is None:
        raise MilterNBError("release needs Postfix; docs/operations.md has the steps for Sendmail")
    done = subprocess.run([program, *arguments], input=message, capture_output=True, timeout=_SECONDS)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise MilterNBError(f"{cause}; check the queue id with `postqueue -p`, and run this as root")
    return done.stdout
