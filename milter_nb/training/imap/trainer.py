"""One pass over all mailboxes."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError
from milter_nb.training.imap.connection import Mailbox, all_mailboxes
from milter_nb.training.imap.sync import Outcome, sync

#: More at once would only add memory: the reading is done under one interpreter lock.
MAX_READERS = 4


def configured(settings: Settings) -> tuple[list[Mailbox], list[str]]:
    if not settings.imap.accounts:
        raise MilterNBError("imap.accounts is empty; add an account to the settings, or use `milter-nb learn`")
    return all_mailboxes(settings)


def train(settings: Settings, progress: Callable[[int], object]) -> Outcome:
    mailboxes, failures = configured(settings)
    total, now = Outcome(failures=failures), time.time()
    pool = ThreadPoolExecutor(min(MAX_READERS, settings.imap.connections))
    try:
        for outcome in pool.map(lambda mailbox: sync(settings, mailbox, now, progress), mailboxes):
            total.tally.add(outcome.tally)
            total.folders += outcome.folders
            total.failures += outcome.failures
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return total
