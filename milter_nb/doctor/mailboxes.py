"""Whether each mailbox can be learned from. The healthy ones are summed up in one line."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.doctor import filing
from milter_nb.doctor.finding import Checked, Finding
from milter_nb.errors import MilterNBError
from milter_nb.sources.imap import folders
from milter_nb.sources.imap.connection import Connection, RefusedError
from milter_nb.sources.imap.mailboxes import Mailbox, NoCredentialsError, all_mailboxes

_NAMED_FOLDERS = 8


class _Visit(NamedTuple):
    findings: list[Finding]
    choice: folders.Choice | None = None
    #: The filter that has marked most of its recent mail, apart from us.
    other_filter: str | None = None


def check(settings: Settings) -> Checked:
    mailboxes, failures = all_mailboxes(settings)
    with ThreadPoolExecutor(min(8, settings.imap.connections)) as pool:
        visits = dict(zip(mailboxes, pool.map(partial(_visit, settings), mailboxes), strict=True))
    findings = [Finding("FAIL", "imap", failure) for failure in failures]
    for mailbox, visit in visits.items():
        findings += [finding._replace(text=f"{mailbox.name}: {finding.text}") for finding in visit.findings]
    if healthy := {
        mailbox.name: visit.choice for mailbox, visit in visits.items() if visit.choice and not visit.findings
    }:
        findings.append(Finding("ok", "imap", _summary(healthy)))
    return Checked(findings, {visit.other_filter for visit in visits.values() if visit.other_filter})


def _visit(settings: Settings, mailbox: Mailbox) -> _Visit:
    try:
        with Connection(mailbox) as connection:
            choice = folders.choose(connection.ask(folders.list_folders), mailbox, settings)
            failures = [*choice.failures, *_unreadable(connection, choice.folders + choice.sent)]
            findings = [Finding("FAIL", "imap", failure) for failure in failures]
            findings += [Finding("note", "imap", warning) for warning in choice.warnings]
            if failures:
                return _Visit(findings)
            findings += filing.check(settings, connection, choice.folders)
            return _Visit(findings, choice, filing.other_filter(connection, choice.folders))
    except NoCredentialsError as error:
        return _Visit([Finding("note", "imap", str(error))])
    except MilterNBError as error:
        return _Visit([Finding("FAIL", "imap", str(error))])


def _unreadable(connection: Connection, chosen: list[folders.Folder]) -> Iterator[str]:
    for folder in chosen:
        try:
            connection.examine(folder.wire_name)
        except RefusedError as error:
            yield folders.trouble(folder, connection.mailbox, error)


def _summary(choices: dict[str, folders.Choice]) -> str:
    def names(chosen: list[folders.Folder]) -> str:
        commonest = [name for name, _ in Counter(folder.name for folder in chosen).most_common()]
        shown = commonest if len(choices) == 1 else commonest[:_NAMED_FOLDERS]
        rest = f" and {len(commonest) - len(shown)} more" if commonest != shown else ""
        return ", ".join(shown) + rest or "no folder"

    sorted_into = [folder for choice in choices.values() for folder in choice.folders]
    spam, ham = (names([folder for folder in sorted_into if folder.spam == side]) for side in (True, False))
    sent = names([folder for choice in choices.values() for folder in choice.sent])
    who = next(iter(choices)) if len(choices) == 1 else f"{len(choices)} accounts"
    return f"{who}: spam from {spam}; ham from {ham}; sent mail from {sent}"
