"""The checks that talk to the daemon, the store and the IMAP servers."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from milter_nb import policy, status
from milter_nb.config.settings import Settings
from milter_nb.daemon.client import Client
from milter_nb.doctor import permissions, postfix
from milter_nb.doctor.finding import Finding
from milter_nb.errors import MilterNBError
from milter_nb.mail.extract import GTUBE
from milter_nb.training.imap import folders, reading
from milter_nb.training.imap.connection import Mailbox, all_mailboxes, connected

_STALE_SECONDS = 86400
_PROBE = b"Subject: milter-nb doctor\n\n%s\n"


def examine(settings: Settings) -> Iterator[Finding]:
    state = status.gather(settings)
    yield from permissions.check(settings)
    yield from _daemon(settings, state)
    yield from postfix.check(settings.milter.socket)
    mailboxes, failures = all_mailboxes(settings)
    yield from (Finding("FAIL", "imap", failure) for failure in failures)
    with ThreadPoolExecutor(min(8, settings.imap.connections)) as pool:
        for findings in pool.map(partial(_mailbox, settings), mailboxes):
            yield from findings
    yield from _learning(settings, state)


def _daemon(settings: Settings, state: dict[str, Any]) -> Iterator[Finding]:
    address = settings.milter.socket
    try:
        with Client(address, timeout=10) as client:
            test, plain = client.send(_PROBE % GTUBE), client.send(_PROBE % b"Which model is in use?")
    except OSError as error:
        cause = error.strerror or "no milter's answer came"
        yield Finding("FAIL", "daemon", f"{address}: {cause}; run systemctl start milter-nb, or `milter-nb serve`")
        return
    if test.refusal or test.headers.get(policy.FLAG) == "YES":
        yield Finding("ok", "daemon", f"{address} answers, and calls the GTUBE test message spam")
    else:
        said = test.headers.get(policy.MARK, "no header of ours")
        yield Finding("FAIL", "daemon", f"the GTUBE test message passed ({said}); check milter.socket and the log")
    if state["trained"] and not plain.refusal:
        newest, used = f"model {state['model']['id']}", plain.headers.get(policy.MARK, "no model")
        if used == newest:
            yield Finding("ok", "model", f"the daemon has the newest, {state['model']['id']}")
        else:
            fix = "give the daemon and the trainer one state_dir that both can read, and reload"
            yield Finding("FAIL", "model", f"the daemon says '{used}', but the newest is {newest}; {fix}")


def _mailbox(settings: Settings, mailbox: Mailbox) -> list[Finding]:
    try:
        with connected(mailbox) as client:
            choice = folders.choose(client.list_folders(), mailbox, settings)
            for folder in choice.folders:
                reading.examine(client, folder.name)
    except MilterNBError as error:
        unseen = mailbox.account.password_credential and "only there under systemd" in str(error)
        return [Finding("note" if unseen else "FAIL", "imap", f"{mailbox.name}: {error}")]
    spam, ham = (", ".join(f.name for f in choice.folders if f.spam == side) for side in (True, False))
    findings = [Finding("FAIL", "imap", f"{mailbox.name}: {problem}") for problem in choice.problems]
    if not spam and not findings:
        findings.append(Finding("note", "imap", f"{mailbox.name}: {folders.NO_JUNK}"))
    return findings or [Finding("ok", "imap", f"{mailbox.name}: spam from {spam}; ham from {ham}")]


def _learning(settings: Settings, state: dict[str, Any]) -> Iterator[Finding]:
    yield from (Finding("FAIL", "learning", problem) for problem in state["problems"])
    if lack := status.lack(state):
        yield Finding("note", "learning", f"mail passes unscored until {lack} are learned")
    if state["last_success"] is None:
        yield Finding("note", "learning", "has not succeeded yet; run `milter-nb train` or `learn`")
        return
    age = time.time() - state["last_success"]
    if settings.imap.accounts and age > _STALE_SECONDS:
        fix = "run systemctl enable --now milter-nb-train.timer"
        yield Finding("FAIL", "learning", f"last succeeded {status.ago(age)}; {fix}")
    else:
        yield Finding("ok", "learning", f"last succeeded {status.ago(age)}")
