"""One pass over all mailboxes."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError
from milter_nb.sources.imap.mailboxes import all_mailboxes
from milter_nb.store import runs
from milter_nb.store.database import Access, RestoredError
from milter_nb.store.opening import connect
from milter_nb.training.compiling import Compiler, Progress
from milter_nb.training.imap.sync import Outcome, sync

#: More at once would only add memory: the reading is done under one interpreter lock.
MAX_READERS = 4


def need_accounts(settings: Settings) -> None:
    if not settings.imap.accounts:
        raise MilterNBError("imap.accounts is empty; add an account to the settings, or use `milter-nb learn`")


def train(settings: Settings, progress: Progress) -> Outcome:
    """Learn from every mailbox, and publish the model. A restore takes back what was learned, so all is read again."""
    need_accounts(settings)
    while True:
        with suppress(RestoredError):
            return _train(settings, progress)


def _train(settings: Settings, progress: Progress) -> Outcome:
    listed, now = all_mailboxes(settings), time.time()
    total = Outcome(failures=listed.failures)
    with connect(settings, Access.CREATE) as database:
        generation = database.generation()
        database.rely_on(generation)
        pool = ThreadPoolExecutor(min(MAX_READERS, settings.imap.connections))
        try:
            with progress("fetching", None) as advance:
                outcomes = pool.map(lambda mailbox: sync(settings, mailbox, now, generation, advance), listed.mailboxes)
                for outcome in outcomes:
                    total.tally.add(outcome.tally)
                    total.failures += outcome.failures
                    total.warnings += outcome.warnings
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        total.tally.learned += Compiler(settings, progress).publish(database)
        runs.record(database, total.failures, total.warnings)
    return total
