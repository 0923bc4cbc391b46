"""classify and explain."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from milter_nb.cli import output
from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError, printable
from milter_nb.mail.features import BATCH
from milter_nb.policy import Decision
from milter_nb.scan import Scanner
from milter_nb.store.database import StoreError
from milter_nb.training import mailboxes

_SHOWN = 12


def classify(options: Namespace, settings: Settings) -> None:
    messages, scanner = _messages(options.paths), _scanner(settings)
    read = ((message.source, scanner.reader.extract(message.raw)) for message in messages)
    line = _json_line if options.json else _text_line
    while batch := list(islice(read, BATCH)):
        sources, extracts = zip(*batch, strict=True)
        decisions = scanner.judge(extracts, [options.recipient] * len(batch))
        sys.stdout.write("".join(map(line, sources, decisions)))


def explain(options: Namespace, settings: Settings) -> None:
    from milter_nb import explanation

    messages, scanner = _messages([options.path]), _scanner(settings)
    for message in messages:
        found = explanation.explain(scanner, message.raw, options.recipient, _SHOWN)
        if options.json:
            print(json.dumps(_fields(message.source, found.decision) | found.details))
        else:
            print(_text_line(message.source, found.decision), *map(printable, _told(found.details)), sep="\n")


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


def _messages(paths: list[str]) -> Iterator[mailboxes.Message]:
    def readable(sources: Iterable[mailboxes.Source]) -> Iterator[mailboxes.Message]:
        for source in sources:
            for message in mailboxes.read(source):
                if message.problem:
                    output.warn(f"skipped {message.source}: {message.problem}")
                else:
                    yield message

    if paths.count("-") > 1:
        raise MilterNBError("standard input holds one message; give - once")
    return readable(mailboxes.sources(paths))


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
        overruled = "" if vote["label"] == details["label"] else " (overruled)"
        yield f"Learned as {vote['label']} on {when}, from {who}, {vote['folder']}{overruled}."
