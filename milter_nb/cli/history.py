"""history."""

import json
from argparse import Namespace
from datetime import datetime
from pathlib import Path

from milter_nb import history as past
from milter_nb.cli import output
from milter_nb.config.settings import Settings
from milter_nb.errors import printable
from milter_nb.store.history import VERDICTS, Entry, History, Search, opened


def history(options: Namespace, settings: Settings) -> None:
    asked = Search(options.since, options.until, options.sender, options.recipient, options.verdict, options.queue_id)
    search, line = past.within_limit(asked, settings), _json_line if options.json else _text_line
    with opened(settings.state_dir, writing=False) as file:
        if options.html:
            past.write_page(Path(options.html), file, search, settings)
            output.warn(f"wrote {options.html}")
        elif options.disagreements:
            trial = past.trial(file, search, settings)
            for entry, outcome in zip(trial.rows, trial.outcomes, strict=True):
                print(line(entry, outcome.value))
            if not options.json:
                print(trial.summary)
        elif options.json or asked != Search():
            for entry in file.find(search):
                print(line(entry))
        else:
            _summarise(file, search, settings)


def _summarise(file: History, search: Search, settings: Settings) -> None:
    print(f"{'day':<10}", *(f"{name:>10}" for name in VERDICTS))
    for day in past.days(file, search):
        print(day.date, *(f"{day.counts[name]:>10}" for name in VERDICTS))
    if settings.milter.is_trial:
        print(f"\n{past.trial(file, search, settings).summary}\n`milter-nb history --disagreements` lists them.")


def _json_line(entry: Entry, outcome: str | None = None) -> str:
    fields = entry._asdict() | {"recipients": entry.recipients.split(), "trial": entry.other_filter is not None}
    fields["other_filter"] = None if entry.other_filter is None else "spam" if entry.other_filter else "ham"
    del fields["identity"]
    return json.dumps(fields | {"outcome": outcome} if outcome else fields)


def _text_line(entry: Entry, outcome: str | None = None) -> str:
    score = "" if entry.score is None else f"{entry.score:.1f}"
    pieces = [
        f"{datetime.fromtimestamp(entry.time):%Y-%m-%d %H:%M:%S}  {entry.queue_id:<11} {entry.verdict:<10} {score:>6}",
        f"{entry.author or entry.sender or '<>'} -> {entry.recipients}",
        f"({entry.why})" if entry.other_filter is None else f"(trial; {entry.why})",
        entry.subject,
        outcome and f"[{outcome}]",
    ]
    return printable("  ".join(filter(None, pieces)))
