"""learn, train and forget."""

import os
import signal
from argparse import Namespace

from milter_nb import status
from milter_nb.cli import output
from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError
from milter_nb.store.database import Database, connect
from milter_nb.store.lessons import Lessons, Selection
from milter_nb.training import local, voting
from milter_nb.training.local import Pile


def piles(options: Namespace, settings: Settings) -> list[Pile]:
    found = [Pile(path, spam=True) for path in options.spam] + [Pile(path, spam=False) for path in options.ham]
    for pair in options.category:
        name, _, path = pair.partition("=")
        if name not in settings.categories or not path:
            raise MilterNBError(f"--category {pair}: write NAME=PATH, with a name under `categories` in the settings")
        found.append(Pile(path, settings.categories[name].counts_as == "spam", name))
    return found


def publish(settings: Settings, database: Database) -> None:
    from milter_nb.training.publisher import Publisher

    with output.progress("compiling", sum(Lessons(database).counts().values())) as advance:
        Publisher(settings, advance).publish(database)


def learn(options: Namespace, settings: Settings) -> None:
    with (
        local.specimens(settings, piles(options, settings)) as found,
        connect(settings, "create") as database,
    ):
        with output.progress("reading") as advance:
            tally = local.learn(database, found, options.account, advance)
        publish(settings, database)
        if not settings.imap.accounts:  # or it would hide that `train` has stopped working
            Lessons(database).record_run([])
    print(tally)
    _say_what_is_missing(settings)


def train(options: Namespace, settings: Settings) -> int:
    from milter_nb.training.imap import folders, trainer, watch

    if not settings.imap.accounts:
        raise MilterNBError("imap.accounts is empty; add an account to the settings, or use `milter-nb learn`")
    with connect(settings, "create") as database:
        if not options.watch:
            with output.progress("fetching") as advance:
                outcome = trainer.train(settings, advance)
            publish(settings, database)
            Lessons(database).record_run(outcome.failures)
    if options.watch:
        output.start_logging()
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # whatever is under way, the next run finishes it
        watch.Watcher(settings).run()
    print(outcome.tally)
    for failure in outcome.failures:
        output.warn(failure)
    if not outcome.failures and not any(folder.spam for folder in outcome.folders):
        output.warn(folders.NO_JUNK)
    _say_what_is_missing(settings)
    return 1 if outcome.failures else 0


def forget(options: Namespace, settings: Settings) -> None:
    identities = None
    if options.paths:
        with local.specimens(settings, [Pile(path, spam=False) for path in options.paths]) as found:
            identities = [specimen.identity for _, specimen in found if not isinstance(specimen, str)]
    selection = Selection(identities, options.account, options.folder, options.since, options.until)
    if selection == Selection():
        raise MilterNBError("forget needs a PATH, --account, --folder, --since or --until")
    with connect(settings, "write") as database, database.turn():
        if options.folder and not Lessons(database).select(Selection(folder=options.folder)):
            selection = selection._replace(folder=local.folder_name(options.folder))
        with database.transaction():
            gone, kept = voting.forget(database, selection, dry_run=options.dry_run)
        if not options.dry_run:
            publish(settings, database)
            database.scrub()
    print(
        f"{'would forget' if options.dry_run else 'forgot'} {gone} lesson{'s' * (gone != 1)}"
        + (f"; {kept} more stay, because they were also learned from elsewhere" if kept else "")
    )


def _say_what_is_missing(settings: Settings) -> None:
    if lack := status.lack(status.gather(settings)):
        output.warn(f"mail passes unscored until {lack} are learned")
