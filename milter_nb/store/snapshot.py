"""Copy a whole store into another database."""

from milter_nb.store import migrations
from milter_nb.store.database import Database
from milter_nb.store.released import FORMATS
from milter_nb.store.sqlite import SQLite
from milter_nb.store.tables import TABLES


def copy(source: Database, target: Database) -> None:
    """Replace everything in `target` with one moment's view of `source`. Both are in the newest format."""
    with target.writing(), source.transaction():
        for name, table in TABLES.items():
            target.run(f"DELETE FROM {name}")
            for rows in source.stream(f"SELECT {', '.join(table.columns)} FROM {name}"):
                target.put(name, rows)


def upgraded(source: Database) -> Database:
    """A temporary copy of an older store or backup, in the newest format. `source` is left as it is."""
    target = SQLite.temporary()
    with target.writing(), source.transaction():
        for name, table in FORMATS[source.version()].items():
            target.create_table(name, table)
            for rows in source.stream(f"SELECT {', '.join(table.columns)} FROM {name}"):
                target.run_many(f"INSERT INTO {name} VALUES ({', '.join('?' * len(table.columns))})", rows)
        target.set_version(source.version())
    migrations.upgrade(target)
    target.name = source.name
    return target
