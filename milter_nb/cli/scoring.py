"""classify and explain."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from milter_nb.cli import output
from milter_nb.config.settings import Settings
from milter_nb.errors import printable
from milter_nb.mail.features import BATCH
from milter_nb.policy import Decision
from milter_nb.scan import Scanner
from milter_nb.sources import local
from milter_nb.store.database import StoreError

_SHOWN = 12


def classify(options: Namespace, settings: Settings) -> int:
    messages, scanner = _Mail(options.paths), _scanner(settings)
    read = ((message.source, scanner.reader.extract(message.raw)) for message in messages)
    line = _json_line if options.json else _text_line
    while batch := list(islice(read, BATCH)):
        sources, extracts = zip(*batch, strict=True)
        decisions = scanner.judge(extracts, [options.recipient] * len(batch))
        sys.stdout.write("".join(map(line, sources, decisions)))
    return messages.exit_status


def explain(options: Namespace, settings: Settings) -> int:
    from milter_nb import explanation

    messages, scanner = _Mail([options.path]), _scanner(settings)
    for message in messages:
        found = explanation.explain(scanner, message.raw, options.recipient, _SHOWN)
        if options.json:
            print(json.dumps(_fields(message.source, found.decision) | found.details))
        else:
            print(_text_line(message.source, found.decision), *map(printable, _told(found.details)), sep="\n")
    return messages.exit_status


def _scanner(settings: Settings) -> Scanner:
    scanner = Scanner(settings)
    if scanner.model and scanner.model.facts.recipe == settings.recipe and not settings.store.url:
        return scanner
    from milter_nb.training import upkeep

    try:
        upkeep.refresh(settings)
    except (StoreError, PermissionError) as error:
        if scanner.model is None:
            raise
        output.warn(f"this host's model may be out of date: {error}")
    scanner.refresh()
    return scanner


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


def _fields(source: str, decision: Decision) -> dict[str, Any]:
    fields = {
        "source": source,
        "verdict": decision.verdict,
        "score": decision.score,
        "log_odds": decision.log_odds,
    }
    return fields | {"category": decision.category} if decision.category else fields


def _json_line(source: str, decision: Decision) -> str:
    return json.dumps(_fields(source, decision)) + "\n"


def _text_line(source: str, decision: Decision) -> str:
    category = f"{decision.category}  " if decision.category else ""
    return f"{decision.verdict:<9} {decision.score:6.1f}  {category}{printable(source)}\n"


def _told(details: dict[str, Any]) -> Iterator[str]:
    for title, wanted in (("For spam", "spam"), ("For ham", "ham"), ("The rest", "rest")):
        if parts := [part for part in details["parts"] if part["group"] == wanted]:
            yield f"{title}:"
            yield from (f"  {p['weight']:+7.2f}  {p['text']}" + f"  ({p['where']})" * bool(p["where"]) for p in parts)
    yield ""
    if details["learned"] is None:
        yield f"Whether it was learned is not known: {details['store_problem']}"
    elif not details["learned"]:
        yield "It has not been learned."
    for vote in details["lessons"]:
        when = datetime.fromtimestamp(vote["when"]).strftime("%Y-%m-%d %H:%M")
        who = f"account {vote['account']}" if vote["account"] else "the administrator"
        verb = "Learned as" if vote["label"] == details["label"] else "Overruled as" if details["label"] else "Noted as"
        yield f"{verb} {vote['label']} on {when}, from {who}, {vote['folder']}: {vote['act']}."
    if details["doubted"]:
        yield "This lesson is doubted, because it looks misfiled, so it teaches nothing."
        yield "If its label is right, give this message alone to `milter-nb learn`."
