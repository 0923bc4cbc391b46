"""Remove lessons, and keep them from being learned again."""

from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.sources import local
from milter_nb.store import copies, runs
from milter_nb.store.database import Access, Database
from milter_nb.store.distrust import Complaints
from milter_nb.store.due import Due, Part
from milter_nb.store.lessons import Lessons
from milter_nb.store.opening import connect
from milter_nb.store.sent import SentMail
from milter_nb.store.votes import Selection, Votes
from milter_nb.training import correspondents, recording
from milter_nb.training.compiling import Compiler, Progress


class Forgotten(NamedTuple):
    removed: int
    #: Lessons that lost a vote, and stay on somebody else's.
    staying: int


def forget(settings: Settings, selection: Selection, progress: Progress, *, dry_run: bool) -> Forgotten:
    with connect(settings, Access.WRITE) as database, database.lock():
        if selection.folder and not Votes(database).select(Selection(folder=selection.folder)):
            selection = selection._replace(folder=local.full_name(selection.folder))
        with database.transaction():
            forgotten = _withdraw(database, selection, dry_run=dry_run)
            if selection.account and not dry_run and _is_for_good(settings, selection):
                copies.erase_account(database, selection.account)
                correspondents.erase_account(database, selection.account)
                runs.erase_account(database, selection.account)
                database.note_erased_account()  # a trainer that began under older settings may still be reading it
        if not dry_run:
            Compiler(settings, progress).publish(database)
            database.scrub()
    return forgotten


def _withdraw(database: Database, selection: Selection, *, dry_run: bool) -> Forgotten:
    lessons, votes = Lessons(database), Votes(database)
    chosen = set(votes.select(selection))
    before = votes.on(list({vote.identity for vote in chosen}))
    after = {identity: left for identity, own in before.items() if (left := [v for v in own if v not in chosen])}
    gone = [identity for identity in before if identity not in after]
    forgotten = Forgotten(len(lessons.find(gone)), len(lessons.find(list(after))))
    if dry_run:
        return forgotten
    votes.withdraw(list(chosen))
    lessons.remove(gone)
    recording.update_labels(database, before, after)
    votes.bar((vote.identity, vote.account) for vote in chosen)
    if selection.identities is not None:  # other ways of forgetting leave distrust as it is
        Complaints(database).withdraw((vote.identity, vote.account) for vote in chosen)
    if selection.identities is not None and selection.account is None:
        votes.bar((identity, "") for identity in selection.identities)
    elif selection == Selection(account=selection.account, folder=selection.folder):
        copies.stop_waiting(database, selection.account, selection.folder)
    if selection.identities is None and selection.folder is None:
        SentMail(database).forget(selection)
    Due(database).mark(Part.CORRESPONDENTS)
    if gone:
        Due(database).mark(Part.SITE)
    return forgotten


def _is_for_good(settings: Settings, selection: Selection) -> bool:
    """Whether all of an account is meant, and the trainer no longer reads it."""
    from milter_nb.sources.imap.mailboxes import all_mailboxes

    listed = all_mailboxes(settings)
    is_read = bool(listed.failures) or any(mailbox.name == selection.account for mailbox in listed.mailboxes)
    return selection == Selection(account=selection.account) and not is_read
