"""Make a store, or bring an older one up to date.

Each step knows only the format that it starts from and the one that it makes, and never today's tables or extracts.
"""

import struct
from collections.abc import Callable

from milter_nb.mail import record
from milter_nb.mail.addresses import addresses, sender_key
from milter_nb.store.database import Database
from milter_nb.store.packing import compress, decompress
from milter_nb.store.released import FORMAT_2
from milter_nb.store.tables import FORMAT, INDEXES, TABLES, table

_AT_ONCE = 200


def upgrade(database: Database) -> None:
    """All or nothing."""
    if database.version() == FORMAT:
        return
    with database.writing():
        if version := database.version():  # read again, as another process may have been first
            for step in range(version, FORMAT):
                STEPS[step](database)
        else:
            for name, columns in TABLES.items():
                database.create_table(name, columns)
        for name, index in INDEXES.items():
            where = f" WHERE {index.where}" if index.where else ""
            database.run(f"CREATE INDEX IF NOT EXISTS {name} ON {index.table} ({index.columns}){where}")
        database.set_version(FORMAT)


def _name_the_acts(database: Database) -> None:
    """Format 1 knew only whether a vote was firm. What the copies prove to be a correction becomes one."""
    database.add_columns("votes", {"act": str, "acted_at": float, "sender": int})
    same_message = "FROM copies WHERE copies.identity = votes.identity AND copies.account = votes.account"
    database.run("CREATE INDEX copies_message ON copies (identity, account)")
    database.run(
        f"""UPDATE votes SET acted_at = cast_at, sender = 0, act = CASE
            WHEN firm = 0 THEN 'our verdict left standing'
            WHEN account = '' OR NOT EXISTS (SELECT 1 {same_message}) THEN 'given to learn among others'
            WHEN EXISTS (SELECT 1 {same_message} AND spam_side <> votes.spam AND gone IS NOT NULL)
                THEN CASE spam WHEN 1 THEN 'moved to Junk' ELSE 'rescued from Junk' END
            WHEN EXISTS (SELECT 1 {same_message} AND spam_side = 1 AND votes.spam = 1 AND verdict = 0)
                THEN 'moved to Junk'
            WHEN EXISTS (SELECT 1 {same_message} AND spam_side = 0 AND votes.spam = 1 AND keyword = 1)
                THEN 'marked'
            ELSE 'found there' END"""
    )
    for rows in database.stream("SELECT identity, data FROM extracts"):
        senders = [(sender_key(_early_extract(data)[b"sender"]), identity) for identity, data in rows]
        database.run_many("UPDATE votes SET sender = ? WHERE identity = ?", senders)

    database.add_columns("lessons", {"folder": str, "deliberate": int, "state": int, "defended": int, "doubted": int})
    own_vote = "FROM votes WHERE votes.identity = lessons.identity AND votes.account = lessons.account"
    database.run(
        f"""UPDATE lessons SET state = 0, defended = 0, doubted = 0,
            folder = COALESCE((SELECT folder {own_vote}), ''),
            deliberate = (SELECT COUNT(*) {own_vote} AND act IN ('moved to Junk', 'rescued from Junk', 'marked'))"""
    )

    for name in ("sent", "folders"):
        database.create_table(name, FORMAT_2[name])
    database.run(
        "INSERT INTO folders SELECT account, folder, MAX(validity), MAX(spam_side), 0, 0, 0 "
        "FROM copies WHERE gone IS NULL GROUP BY account, folder"
    )
    database.drop_column("votes", "firm")
    database.drop_column("copies", "verdict")


def _name_the_fields(database: Database) -> None:
    """Extracts become records. Of its origin, a lesson has only its author until its headers are read again."""
    identities = [identity for (identity,) in database.run("SELECT identity FROM extracts")]
    for start in range(0, len(identities), _AT_ONCE):
        sql = "SELECT identity, data FROM extracts WHERE identity IN ({})"
        rows = database.among(sql, identities[start : start + _AT_ONCE])
        database.run_many(
            "UPDATE extracts SET data = ? WHERE identity = ?", [(_as_record(data), identity) for identity, data in rows]
        )
    database.add_columns("sent", {"name": int, "forgotten": int})
    database.run("UPDATE sent SET name = 0, forgotten = 0")
    database.create_table("origins_read", table("account folder", account=str, folder=str, relays=str))
    database.add_columns("lessons", {"guessed": int, "share": float})
    database.run("UPDATE lessons SET guessed = 0, share = 1")
    database.add_columns("copies", {"answered": int, "seen": float, "copied_from": str})
    database.run("UPDATE copies SET answered = 0, seen = 0")
    database.run("ALTER TABLE lessons RENAME COLUMN counted TO counted_as")
    for name in ("folders", "copies"):
        database.run(f"ALTER TABLE {name} RENAME COLUMN spam_side TO side")
    _store_distrust(database)
    database.run("UPDATE votes SET act = 'in a forward that left Junk' WHERE act = 'deleted soon after' AND spam = 1")
    _gather_what_is_due(database)


def _store_distrust(database: Database) -> None:
    """Format 2 derived it from votes, and did not know whether their mail was proven."""
    columns = table("identity account", identity=bytes, account=str, sender=int, proven=int, since=float)
    database.create_table("complaints", columns)
    database.create_table("lists", table("address", address=int))
    database.run(
        """INSERT INTO complaints SELECT identity, account, sender, 1, acted_at FROM votes
            WHERE spam = 1 AND sender <> 0
            AND act NOT IN ('deleted soon after', 'our verdict, unconfirmed', 'our verdict left standing')"""
    )
    database.run("UPDATE votes SET act = 'moved with many others' WHERE act = 'tidied away' AND spam = 1")


def _gather_what_is_due(database: Database) -> None:
    """Every model of format 2 is out of date, so the marks that said which were are not needed."""
    database.create_table("due", table("part account", part=str, account=str))
    database.run("INSERT INTO due VALUES ('site', ''), ('correspondents', '')")
    database.run("DROP TABLE changed_accounts")
    database.run("DELETE FROM notes WHERE name IN ('recompile', 'recipe', 'correspondents changed')")


def _as_record(data: bytes) -> bytes:
    fields = _early_extract(data)
    fields[b"origin.author"] = "".join(addresses(fields[b"sender"])[-1:]).encode()
    return compress(record.pack(fields.items()))


def _early_extract(data: bytes) -> dict[bytes, bytes]:
    """Formats 1 and 2 have two numbers, and then six texts with NUL between them."""
    packed, numbers = decompress(data), struct.Struct("<2I")
    names = b"text", b"subject", b"sender", b"headers", b"links", b"parts"
    hidden, images = numbers.unpack_from(packed)
    texts = dict(zip(names, packed[numbers.size :].split(b"\0"), strict=True))
    return texts | {b"hidden": b"%d" % hidden, b"images": b"%d" % images}


#: By the format that each starts from.
STEPS: dict[int, Callable[[Database], None]] = {1: _name_the_acts, 2: _name_the_fields}
