"""Open the store that the settings name."""

from milter_nb.config.settings import Settings
from milter_nb.store import sqlite
from milter_nb.store.database import Access, Database, NoStoreError, StoreError
from milter_nb.store.tables import FORMAT


def connect(settings: Settings, access: Access) -> Database:
    if settings.store.url is None:
        return checked(sqlite.in_state_dir(settings.state_dir, access), access)
    try:
        from milter_nb.store.postgres import Postgres
    except ImportError:
        raise StoreError("store.url needs psycopg; install milter-nb with its `postgres` extra") from None
    return checked(Postgres(settings.store.url, access), access)


def checked(database: Database, access: Access) -> Database:
    """The database, in the format that `access` promises. It is closed if that cannot be had."""
    try:
        version = database.version()
        if version > FORMAT:
            raise StoreError(f"{database.name} is from a newer release (format {version}); upgrade milter-nb")
        if not version and access is not Access.CREATE:
            raise NoStoreError(f"{database.name} holds no lessons yet; run `milter-nb train` or `learn`")
        if access.may_write:
            database.prepare_to_write()
        if version == FORMAT or access is Access.INSPECT:
            return database
        from milter_nb.store import migrations, snapshot

        if access is Access.READ:
            with database:
                return snapshot.upgraded(database)
        migrations.upgrade(database)
        return database
    except BaseException:
        database.close()
        raise
