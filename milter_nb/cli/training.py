"""learn, train and forget."""

import signal
import sys
from argparse import Namespace

from milter_nb import status
from milter_nb.cli import output
from milter_nb.cli.labelled import labelled_paths
from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError
from milter_nb.store.votes import Selection
from milter_nb.training import forgetting, local

_LISTED = 10


def learn(options: Namespace, settings: Settings) -> int:
    tally = local.learn(settings, labelled_paths(options, settings), options.sent, options.account, output.progress)
    print(tally)
    for failure in tally.failures[:_LISTED]:
        output.warn(failure)
    if tally.failures[_LISTED:]:
        output.warn(f"and {len(tally.failures) - _LISTED} more files could not be read")
    _say_what_is_missing(settings)
    return 1 if tally.failures else 0


def train(options: Namespace, settings: Settings) -> int:
    from milter_nb.training.imap import trainer, watch

    if options.watch:
        output.start_logging()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # whatever is under way, the next run finishes it
        watch.watch(settings, options.config)
    outcome = trainer.train(settings, output.progress)
    print(outcome.tally)
    for problem in outcome.warnings + outcome.failures:
        output.warn(problem)
    _say_what_is_missing(settings)
    return 1 if outcome.failures else 0


def forget(options: Namespace, settings: Settings) -> None:
    is_by_message = options.paths or options.lesson
    identities = local.identities(settings, options.paths) + options.lesson if is_by_message else None
    selection = Selection(identities, options.account, options.folder, options.since, options.until)
    if selection == Selection():
        raise MilterNBError("forget needs a PATH, --lesson, --account, --folder, --since or --until")
    removed, staying = forgetting.forget(settings, selection, output.progress, dry_run=options.dry_run)
    verb, noun = "would forget" if options.dry_run else "forgot", "lesson" if removed == 1 else "lessons"
    rest = f"; {staying} more stay, because they were also learned from elsewhere" if staying else ""
    print(f"{verb} {removed} {noun}{rest}")


def _say_what_is_missing(settings: Settings) -> None:
    if missing := status.gather(settings).missing_in_words:
        output.warn(f"mail passes unscored until {missing} are learned")
