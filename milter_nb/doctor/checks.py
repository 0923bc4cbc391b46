"""The checks that talk to the daemon, the store and the IMAP servers."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from milter_nb import status
from milter_nb.config.settings import Settings
from milter_nb.daemon.client import Client
from milter_nb.doctor import filing, permissions, postfix, relays, sieve
from milter_nb.doctor.finding import Finding
from milter_nb.errors import MilterNBError
from milter_nb.mail.extract import GTUBE
from milter_nb.policy import marking
from milter_nb.sources.imap import folders
from milter_nb.sources.imap.connection import Connection, RefusedError
from milter_nb.sources.imap.mailboxes import Mailbox, NoCredentialsError, all_mailboxes

_STALE_SECONDS = 86400
_PROBE = b"Subject: milter-nb doctor\n\n%s\n"


def examine(settings: Settings) -> Iterator[Finding]:
    state = status.gather(settings)
    yield from permissions.check(settings)
    yield from _daemon(settings, state)
    yield from postfix.check(settings.milter.socket)
    yield from sieve.check()
    mailboxes, failures = all_mailboxes(settings)
    yield from (Finding("FAIL", "imap", failure) for failure in failures)
    with ThreadPoolExecutor(min(8, settings.imap.connections)) as pool:
        for findings in pool.map(partial(_mailbox, settings), mailboxes):
            yield from findings
    yield from _learning(settings, state)
    yield from relays.check(settings)


def _daemon(settings: Settings, state: status.Status) -> Iterator[Finding]:
    address = settings.milter.socket
    try:
        with Client(address, timeout=10) as client:
            test, plain = client.send(_PROBE % GTUBE), client.send(_PROBE % b"Which model is in use?")
    except OSError as error:
        cause = error.strerror or "no milter's answer came"
        yield Finding("FAIL", "daemon", f"{address}: {cause}; run systemctl start milter-nb, or `milter-nb serve`")
        return
    if test.headers.get(marking.MARK, "").startswith(marking.TRIAL):
        yield Finding("note", "daemon", f"{address} answers in trial mode, so it tags nothing")
    elif test.refusal or test.headers.get(marking.FLAG) == "YES":
        yield Finding("ok", "daemon", f"{address} answers, and calls the GTUBE test message spam")
    else:
        said = test.headers.get(marking.MARK, "no header of ours")
        yield Finding("FAIL", "daemon", f"the GTUBE test message passed ({said}); check milter.socket and the log")
    if state.model and state.trained and not plain.refusal:
        newest, used = f"model {state.model.id}", plain.headers.get(marking.MARK, "no model")
        if used.endswith(newest):
            yield Finding("ok", "model", f"the daemon has the newest, {state.model.id}")
        else:
            fix = "give the daemon and the trainer one state_dir that both can read, and reload"
            yield Finding("FAIL", "model", f"the daemon says '{used}', but the newest is {newest}; {fix}")


def _mailbox(settings: Settings, mailbox: Mailbox) -> list[Finding]:
    try:
        with Connection(mailbox) as connection:
            choice = folders.choose(connection.ask(folders.list_folders), mailbox, settings)
            failures = choice.failures + [
                text for folder in choice.folders + choice.sent for text in _folder(connection, folder)
            ]
            if not failures and (unfiled := filing.fault(settings, connection, choice.folders)):
                failures.append(unfiled)
    except NoCredentialsError as error:
        return [Finding("note", "imap", f"{mailbox.name}: {error}")]
    except MilterNBError as error:
        return [Finding("FAIL", "imap", f"{mailbox.name}: {error}")]
    spam, ham = (", ".join(f.name for f in choice.folders if f.spam == side) for side in (True, False))
    sent = ", ".join(folder.name for folder in choice.sent) or "no folder"
    findings = [Finding("FAIL", "imap", f"{mailbox.name}: {failure}") for failure in failures]
    findings += [Finding("note", "imap", f"{mailbox.name}: {warning}") for warning in choice.warnings]
    return findings or [
        Finding("ok", "imap", f"{mailbox.name}: spam from {spam}; ham from {ham}; sent mail from {sent}")
    ]


def _folder(connection: Connection, folder: folders.Folder) -> list[str]:
    try:
        connection.examine(folder.wire_name)
    except RefusedError as error:
        return [folders.trouble(folder, connection.mailbox, error)]
    return []


def _learning(settings: Settings, state: status.Status) -> Iterator[Finding]:
    yield from (Finding("FAIL", "learning", problem) for problem in state.problems)
    yield from (Finding("note", "learning", warning) for warning in state.warnings)
    if state.missing_in_words:
        yield Finding("note", "learning", f"mail passes unscored until {state.missing_in_words} are learned")
    if state.last_success is None:
        yield Finding("note", "learning", "has not succeeded yet; run `milter-nb train` or `learn`")
        return
    age = time.time() - state.last_success
    if settings.imap.accounts and age > _STALE_SECONDS:
        fix = "run systemctl enable --now milter-nb-watch"
        yield Finding("FAIL", "learning", f"last succeeded {status.ago(age)}; {fix}")
    elif not state.last_run_failed:
        yield Finding("ok", "learning", f"last succeeded {status.ago(age)}")
