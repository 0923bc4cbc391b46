"""Learn whom we have written to from sent mail on this machine."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice

from milter_nb.mail import headers
from milter_nb.mail.outgoing import outgoing
from milter_nb.sources import local
from milter_nb.store.database import Database
from milter_nb.training import correspondents
from milter_nb.training.correspondents import Written
from milter_nb.training.preparing import received_at
from milter_nb.training.recording import Tally

_BATCH = 1000  # messages in one transaction
_FRESH_SECONDS = 86400  # mail this new counts as written just now, whatever the clocks say


def learn_sent(database: Database, sources: Sequence[local.Source], account: str, tally: Tally) -> None:
    written = _read(sources, tally)
    while batch := list(islice(written, _BATCH)):
        tally.sent += correspondents.record(database, account, batch, even_if_forgotten=True)


def _read(sources: Sequence[local.Source], tally: Tally) -> Iterator[Written]:
    now = time.time()
    for source in sources:
        for found in local.read(source):
            if isinstance(found, local.Unread):
                tally.add_unread(found)
            elif message := outgoing(found.raw):
                sent_at = min(now, received_at(found.raw, headers.split(found.raw)) or now)
                yield Written(message, sent_at, now if now - sent_at < _FRESH_SECONDS else sent_at)
            else:
                tally.skipped["sent automatically, as a refusal, or to nobody"] += 1
