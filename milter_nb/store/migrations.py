"""Make a store, or bring an older one up to date. A released step is never edited: add another."""

from collections.abc import Callable

from milter_nb.mail.addresses import sender_key
from milter_nb.store.database import Database
from milter_nb.store.packing import unpack_extract
from milter_nb.store.tables import FORMAT, INDEXES, TABLES


def upgrade(database: Database) -> None:
    """All or nothing."""
    if database.version() == FORMAT:
        return
    with database.writing():
        if version := database.version():  # read again, as another process may have been first
            for step in range(version, FORMAT):
                STEPS[step](database)
        else:
            for name, table in TABLES.items():
                database.create_table(name, table)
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
        senders = [(sender_key(unpack_extract(data).sender), identity) for identity, data in rows]
        database.run_many("UPDATE votes SET sender = ? WHERE identity = ?", senders)

    database.add_columns("lessons", {"folder": str, "deliberate": int, "state": int, "defended": int, "doubted": int})
    own_vote = "FROM votes WHERE votes.identity = lessons.identity AND votes.account = lessons.account"
    database.run(
        f"""UPDATE lessons SET state = 0, defended = 0, doubted = 0,
            folder = COALESCE((SELECT folder {own_vote}), ''),
            deliberate = (SELECT COUNT(*) {own_vote} AND act IN ('moved to Junk', 'rescued from Junk', 'marked'))"""
    )

    for name in ("sent", "folders"):
        database.create_table(name, TABLES[name])
    database.run(
        "INSERT INTO folders SELECT account, folder, MAX(validity), MAX(spam_side), 0, 0, 0 "
        "FROM copies WHERE gone IS NULL GROUP BY account, folder"
    )
    database.drop_column("votes", "firm")
    database.drop_column("copies", "verdict")


#: By the format that each starts from.
STEPS: dict[int, Callable[[Database], None]] = {1: _name_the_acts}
