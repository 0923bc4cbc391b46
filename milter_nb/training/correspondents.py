"""From sent mail, and from what people have called spam since, to the published correspondents."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from milter_nb.mail.addresses import address_key
from milter_nb.mail.outgoing import Outgoing
from milter_nb.model.correspondents import Correspondents, Distrusted, Hasher
from milter_nb.store import models
from milter_nb.store.database import Database
from milter_nb.store.distrust import Complaint, Complaints
from milter_nb.store.due import Due, Part
from milter_nb.store.sent import SentMail, SentRow, Writers


class Written(NamedTuple):
    message: Outgoing
    sent_at: float
    #: For mail that has just appeared, now. For mail that an import finds, when it was sent.
    acted_at: float


def record(database: Database, account: str, written: Sequence[Written], *, even_if_forgotten: bool = False) -> int:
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
        return sent.add(rows, even_if_forgotten=even_if_forgotten)


def writers_to(database: Database, senders: Iterable[int]) -> dict[int, Writers]:
    """For those of these senders to whom somebody has written."""
    sent = SentMail(database)
    if not (hasher := sent.hasher()):
        return {}
    by_address = {hasher.address(sender): sender for sender in set(senders)}
    return {by_address[address]: writers for address, writers in sent.writers(list(by_address)).items()}


def note_changes(database: Database, senders: Iterable[int]) -> None:
    """Something is new about these addresses, which may have ended or restored their trust."""
    if writers_to(database, senders):
        Due(database).mark(Part.CORRESPONDENTS)


def publish(database: Database) -> None:
    """The caller holds `writing()`."""
    sent, due = SentMail(database), Due(database)
    if due.has(Part.CORRESPONDENTS) and (hasher := sent.hasher()):
        lists = [hasher.address(address) for address in Complaints(database).lists()]
        known = Correspondents.of(hasher, sent.all(), _distrusted(database, hasher), lists, time.time())
        models.save_correspondents(database, known)
    due.clear(Part.CORRESPONDENTS)


def drop_needless_complaints(database: Database) -> None:
    """Those about strangers, once their lessons have gone."""
    old = Complaints(database).without_lessons()
    written_to = writers_to(database, (each.sender for each in old))
    Complaints(database).withdraw((each.identity, each.account) for each in old if each.sender not in written_to)


def erase_account(database: Database, account: str) -> None:
    """Its complaints about those to whom it wrote stay in force, as the administrator's."""
    complaints = Complaints(database)
    own = [each for each in complaints.all() if each.account == account]
    writers = writers_to(database, (each.sender for each in own))
    complaints.withdraw((each.identity, account) for each in own)
    complaints.add(
        [each._replace(account="") for each in own if account in writers.get(each.sender, Writers()).accounts]
    )
    SentMail(database).erase_account(account)


def _distrusted(database: Database, hasher: Hasher) -> Distrusted:
    by_sender: dict[int, list[Complaint]] = defaultdict(list)
    for complaint in Complaints(database).all():
        by_sender[complaint.sender].append(complaint)
    distrusted = Distrusted([], [])
    for sender, writers in writers_to(database, by_sender).items():
        standing = [each for each in by_sender[sender] if each.since >= writers.last]
        if _end_trust(standing, writers):
            distrusted.unless_proven.append(hasher.address(sender))
        if _end_trust([each for each in standing if each.proven], writers):
            distrusted.even_if_proven.append(hasher.address(sender))
    return distrusted


def _end_trust(complaints: Sequence[Complaint], writers: Writers) -> bool:
    """It takes somebody who wrote to them, a second account, or the administrator."""
    accounts = {each.account for each in complaints}
    may_be_anyones = "" in writers.accounts  # sent mail that was given to `learn` without an account
    return len(accounts) > 1 or any(
        not account or account in writers.accounts or may_be_anyones for account in accounts
    )
