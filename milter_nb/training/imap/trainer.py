"""One pass over all mailboxes."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from milter_nb.config.settings import Settings
from milter_nb.training.imap.connection import all_mailboxes
from milter_nb.training.imap.sync import Outcome, sync

#: More at once would only add memory: the reading is done under one interpreter lock.
MAX_READERS = 4


def train(settings: Settings, progress: Callable[[int], object]) -> Outcome:
    mailboxes, failures = all_mailboxes(settings)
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
