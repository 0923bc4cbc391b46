"""The tables of both stores, as they stand in the newest format."""

from typing import NamedTuple


class Table(NamedTuple):
    columns: dict[str, type]
    key: tuple[str, ...]


class Index(NamedTuple):
    table: str
    columns: str
    #: Only the rows that meet this are indexed.
    where: str = ""


def table(key: str, **columns: type) -> Table:
    return Table(columns, tuple(key.split()))


TABLES = {
    # The columns from `counted_as` to `doubted` say how the published model holds the lesson, if it does.
    "lessons": table(
        "identity", identity=bytes, spam=int, category=str, account=str, folder=str, deliberate=int, state=int,
        defended=int, received=float, learned=float, pending=int,
        counted_as=int, weight=float, kind=int, kind_weight=float, held_out=float, doubted=int,
        guessed=int, share=float,
    ),
    "extracts": table("identity", identity=bytes, data=bytes),
    # What each account has done with a message. The lesson's label follows from these.
    "votes": table(
        "identity account", identity=bytes, account=str, folder=str, spam=int, category=str, cast_at=float,
        act=str, acted_at=float, sender=int,
    ),
    "forgotten": table("identity account", identity=bytes, account=str),
    "folders": table(
        "account folder", account=str, folder=str, validity=int, side=int, next_uid=int, size=int, modseq=int,
    ),
    "copies": table(
        "account folder validity uid", account=str, folder=str, validity=int, uid=int, identity=bytes,
        arrived=float, keyword=int, side=int, waiting=int, gone=float, answered=int, seen=float, copied_from=str,
    ),
    # The `milter.relays` under which the origins of a folder's lessons were read.
    "origins_read": table("account folder", account=str, folder=str, relays=str),
    # One row for each recipient of each message that our users wrote, in keyed hashes.
    "sent": table(
        "message address account", account=str, message=int, address=int, domain=int, sent_at=float, acted_at=float,
        name=int, forgotten=int,
    ),
    "complaints": table("identity account", identity=bytes, account=str, sender=int, proven=int, since=float),
    "lists": table("address", address=int),
    # The first rows hold all the counts, and each later one those that changed. Position -1 holds the correspondents.
    "models": table("position", position=int, id=str, data=bytes),
    "personal": table("name", name=str, id=str, data=bytes),
    "due": table("part account", part=str, account=str),
    "notes": table("name", name=str, value=str),
}  # fmt: skip

INDEXES = {
    "lessons_pending": Index("lessons", "pending", "pending = 1"),
    "lessons_settling": Index("lessons", "state", "state = 1"),
    "lessons_dormant": Index("lessons", "received", "state = 2"),
    "votes_account": Index("votes", "account"),
    "votes_sender": Index("votes", "sender, spam", "account <> '' AND sender <> 0"),
    "sent_address": Index("sent", "address"),
    "copies_message": Index("copies", "identity, account"),
    "copies_present": Index("copies", "account, folder, validity, uid, gone", "gone IS NULL"),
    "copies_gone": Index("copies", "account, gone", "gone IS NOT NULL"),
    "copies_due": Index("copies", "account, waiting", "waiting IN (1, 3)"),
}
#: The number of the format that these make up.
FORMAT = 3
