"""history."""

import json
import time
from argparse import Namespace
from datetime import datetime
from pathlib import Path

from milter_nb.cli import output
from milter_nb.config.settings import Settings
from milter_nb.errors import printable
from milter_nb.history import overview
from milter_nb.history.holding import HoldQueue, State
from milter_nb.history.outcomes import Acts
from milter_nb.store.history import VERDICTS, Entry, History, Search, opened


def history(options: Namespace, settings: Settings) -> None:
    asked = Search._make(getattr(options, name) for name in Search._fields)
    # Older verdicts may not have been removed yet.
    search = asked._replace(since=max(asked.since or 0, time.time() - settings.history.keep))
    with opened(settings.state_dir, writing=False, delimiters=settings.personal.delimiter) as file:
        if options.html:
            overview.write_page(Path(options.html), file, search, settings)
            output.warn(f"wrote {options.html}")
        elif options.disagreements:
            _compare(file, search, settings, as_json=options.json)
        elif options.json or options.held or asked != Search():
            _list(file, search, settings, only_held=options.held, as_json=options.json)
        else:
            _summarise(file, search, settings)


def _list(file: History, search: Search, settings: Settings, *, only_held: bool, as_json: bool) -> None:
    queue, line, count = HoldQueue(settings), _json_line if as_json else _text_line, 0
    for entry in file.find(search._replace(verdict="quarantine") if only_held else search):
        state = queue.state_of(entry)
        if not only_held or state in (State.HELD, State.UNKNOWN):
            print(line(entry, state))
            count += 1
    if not count and search.recipient:
        output.warn("nothing found; mail is recorded under the address that its sender used, so try any alias too")
    if not count and search.subject:
        output.warn("nothing found; a Subject is kept only for mail that was tagged, held or refused")


def _compare(file: History, search: Search, settings: Settings, *, as_json: bool) -> None:
    queue, line = HoldQueue(settings), _json_line if as_json else _text_line
    comparison = Acts(settings, search).comparison(file)
    for entry, outcome in zip(comparison.rows, comparison.outcomes, strict=True):
        print(line(entry, queue.state_of(entry), outcome.value))
    if not as_json:
        print(comparison.summary)


def _summarise(file: History, search: Search, settings: Settings) -> None:
    print(f"{'day':<10}", *(f"{name:>10}" for name in VERDICTS))
    for day in overview.days(file, search):
        print(day.date, *(f"{day.counts[name]:>10}" for name in VERDICTS))
    if not (acts := overview.acts_if_readable(settings, search)):
        return
    record = acts.records(file).whole
    if record.spam and record.good:
        print(
            f"\nAs far as users have shown, {record.caught} of {record.spam} spam were caught "
            f"({record.caught / record.spam:.1%}), and {record.rescued} of {record.good} good messages "
            f"had to be rescued ({record.rescued / record.good:.2%})."
        )
    if settings.milter.has_other_filter:
        print(f"\n{acts.comparison(file).summary}\n`milter-nb history --disagreements` lists them.")


def _json_line(entry: Entry, state: State | None, outcome: str | None = None) -> str:
    fields = entry._asdict() | {"recipients": entry.recipients.split(), "trial": entry.is_trial, "state": state}
    fields["other_filter"] = None if entry.other_filter is None else "spam" if entry.other_filter else "ham"
    del fields["identity"], fields["mode"]
    return json.dumps(fields | {"outcome": outcome} if outcome else fields)


def _text_line(entry: Entry, state: State | None, outcome: str | None = None) -> str:
    score = "" if entry.score is None else f"{entry.score:.1f}"
    notes = [entry.is_trial and "trial", entry.why, entry.other_filter and "the other filter called it spam"]
    pieces = [
        f"{datetime.fromtimestamp(entry.time):%Y-%m-%d %H:%M:%S}  {entry.queue_id:<11} {entry.verdict:<10} {score:>6}",
        f"{entry.author or entry.sender or '<>'} -> {entry.recipients}",
        f"({'; '.join(map(str, filter(None, notes)))})",
        entry.subject,
        state and f"[{state}]",
        outcome and f"[{outcome}]",
    ]
    return printable("  ".join(filter(None, pieces)))
