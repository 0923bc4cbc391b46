"""From sent mail, and from what people have junked since, to the published correspondents."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from milter_nb.mail.addresses import address_key
from milter_nb.mail.outgoing import Outgoing
from milter_nb.model.correspondents import Correspondents, Hasher
from milter_nb.store import models
from milter_nb.store.database import Database
from milter_nb.store.sent import SentMail, SentRow
from milter_nb.store.votes import Votes
from milter_nb.training import labels


class Written(NamedTuple):
    message: Outgoing
    sent_at: float
    #: For mail that has just appeared, now. For mail that an import finds, when it was sent.
    acted_at: float


def record(database: Database, account: str, written: Sequence[Written]) -> int:
    """Returns how many messages were new."""
    if not written:
        return 0
    with database.writing():
        sent = SentMail(database)
        hasher, rows = sent.hasher() or sent.new_hasher(), []
        for message, sent_at, acted_at in written:
            message_hash, domain = hasher.message(message.message_id), hasher.domain(message.domain)
            name = hasher.name(message.name) if message.name else 0
            for recipient in message.recipients:
                address = hasher.address(address_key(recipient))
                rows.append(SentRow(account, message_hash, address, domain, sent_at, acted_at, name))
        return sent.add(rows)


def note_votes_on(database: Database, senders: Iterable[int]) -> None:
    """Votes on these senders' mail have changed, and may have ended or restored their trust."""
    sent = SentMail(database)
    if (hasher := sent.hasher()) and sent.last_written([hasher.address(sender) for sender in set(senders)]):
        sent.set_changed(True)


def publish(database: Database) -> None:
    """The caller holds `writing()`."""
    sent = SentMail(database)
    if sent.has_changed and (hasher := sent.hasher()):
        models.save_correspondents(database, Correspondents.of(hasher, sent.all(), _distrusted(database, hasher)))
        sent.set_changed(False)


def _distrusted(database: Database, hasher: Hasher) -> set[int]:
    """The addresses whose mail somebody has called spam since we last wrote to them."""
    junked = {hasher.address(sender): when for sender, when in Votes(database).last_junked(labels.ENDING_TRUST).items()}
    # Where one training run saw both, the dates of the two messages decide.
    return {
        address for address, when in SentMail(database).last_written(list(junked)).items() if when <= junked[address]
    }
