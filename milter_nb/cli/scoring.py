"""classify and explain."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

from milter_nb.cli import output
from milter_nb.config.settings import Settings
from milter_nb.errors import printable
from milter_nb.mail.features import BATCH
from milter_nb.policy.verdict import Verdict
from milter_nb.scan import Scanner
from milter_nb.sources import local
from milter_nb.training import preview

if TYPE_CHECKING:
    from milter_nb.explanation.score import Explanation
    from milter_nb.explanation.teachers import Teacher

_GROUP_TITLES = {"spam": "For spam", "ham": "For ham", "rest": "The rest"}


class _Mail:
    """The messages at some paths. Whatever else is there is reported as it is met."""

    def __init__(self, paths: list[str]) -> None:
        self.sources = local.sources(paths)
        self.exit_status = 0

    def __iter__(self) -> Iterator[local.Message]:
        for source in self.sources:
            for found in local.read(source, named_even_if_deleted=True):
                if isinstance(found, local.Message):
                    yield found
                elif found.is_failure:
                    output.warn(str(found))
                    self.exit_status = 1
                else:
                    output.warn(f"skipped {found}")


def classify(options: Namespace, settings: Settings) -> int:
    mail, line = _Mail(options.paths), _json_line if options.json else _text_line
    with preview.models_for(settings, output.warn) as models:
        scanner = Scanner(settings, models)
        for batch in local.in_batches(mail, BATCH, lambda message: len(message.raw)):
            readings = [scanner.read_stored(message.raw, options.recipient) for message in batch]
            verdicts = scanner.verdicts(readings)
            sys.stdout.write("".join(map(line, [message.source for message in batch], verdicts)))
    return mail.exit_status


def explain(options: Namespace, settings: Settings) -> int:
    from milter_nb.explanation import score
    from milter_nb.explanation.teachers import Teachers

    mail = _Mail([options.path])
    with preview.models_for(settings, output.warn) as models:
        scanner, teachers = Scanner(settings, models), Teachers(settings)
        for message in mail:
            found = score.explain(scanner, teachers, message.raw, options.recipient)
            if options.json:
                print(json.dumps(_fields(message.source, found.verdict) | found.as_json()))
            else:
                print(_text_line(message.source, found.verdict), *map(printable, _explanation(found)), sep="\n")
    return mail.exit_status


def _fields(source: str, verdict: Verdict) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "source": source,
        "verdict": verdict.name,
        "score": verdict.score,
        "log_odds": verdict.log_odds,
    }
    if verdict.category:
        fields["category"] = verdict.category
    if verdict.rule:
        fields["rule"] = verdict.rule
    return fields


def _json_line(source: str, verdict: Verdict) -> str:
    return json.dumps(_fields(source, verdict)) + "\n"


def _text_line(source: str, verdict: Verdict) -> str:
    category = f"{verdict.category}  " if verdict.category else ""
    rule = f"  ({verdict.rule})" if verdict.rule else ""
    return f"{verdict.name:<9} {verdict.score:6.1f}  {category}{printable(source)}{rule}\n"


def _explanation(found: "Explanation") -> Iterator[str]:
    if (origin := found.origin).client:
        signed = f"; it claims a signature by {origin.signer}" if origin.signer else ""
        yield f"It came from {origin.client} ({origin.name or 'no name'}), with HELO {origin.helo or 'none'}{signed}."
    if found.passage:
        yield f"This passage decided the score: {found.passage}"
    if found.totals:
        yield "Points from " + ", ".join(f"{place} {points:+.1f}" for place, points in found.totals.items() if points)
    for group, title in _GROUP_TITLES.items():
        if parts := [part for part in found.parts if part.group == group]:
            yield f"{title}:"
        for part in parts:
            where = f"  ({part.where})" if part.where else ""
            yield f"  {part.weight:+7.2f}  {part.text}{where}"
    if found.teachers:
        yield "The lessons that weigh most. To undo one, move that message, or run `milter-nb forget --lesson ID`:"
        yield from (line for teacher in found.teachers for line in _teacher(teacher))
    yield ""
    stored = found.stored
    if stored.store_problem:
        yield f"Whether it was learned is not known: {stored.store_problem}"
    elif stored.label is None:
        yield "It has not been learned."
    for vote in stored.votes:
        when = datetime.fromtimestamp(vote.when).strftime("%Y-%m-%d %H:%M")
        who = f"account {vote.account}" if vote.account else "the administrator"
        verb = "Noted" if stored.label is None else "Learned" if vote.label == stored.label else "Overruled"
        yield f"{verb} as {vote.label} on {when}, from {who}, {vote.folder}: {vote.act}."
    if stored.doubted:
        yield "This lesson is doubted, because it looks misfiled, so it teaches nothing."
        yield "If its label is right, give this message alone to `milter-nb learn`."


def _teacher(lesson: "Teacher") -> Iterator[str]:
    day, who = datetime.fromtimestamp(lesson.date).date(), lesson.account or "the administrator"
    yield f"  {lesson.weight:+7.2f}  {lesson.label:<4}  {day}  {lesson.sender[:50]}  {lesson.subject[:60]}"
    yield f"{'':11}{who}, {lesson.folder}: {lesson.act}; id {lesson.id}"
