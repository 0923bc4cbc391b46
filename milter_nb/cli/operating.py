"""serve, status, doctor, backup and restore."""

import json
import time
from argparse import Namespace
from pathlib import Path

from milter_nb import status as states
from milter_nb.cli import output
from milter_nb.config.settings import Settings
from milter_nb.errors import printable
from milter_nb.store.database import connect
from milter_nb.store.lessons import Lessons


def serve(options: Namespace, settings: Settings) -> None:
    from milter_nb.daemon.supervisor import Supervisor

    output.start_logging()
    Supervisor(settings, options.config).run()


def status(options: Namespace, settings: Settings) -> None:
    state, now = states.gather(settings), time.time()
    if options.json:
        print(json.dumps(state))
        return
    model, last, lack = state["model"], state["last_success"], states.lack(state)
    rows = [
        ("lessons", f"{state['lessons']['spam']} spam, {state['lessons']['ham']} ham"),
        (
            "model",
            f"{model['id']}, {model['method']}, published {states.ago(now - model['built'])}" if model else "none",
        ),
        (
            "verdicts",
            "on" if state["trained"] else "off: mail passes unscored" + f" until {lack} are learned" * bool(lack),
        ),
        ("learning", f"last succeeded {states.ago(now - last)}" if last else "has not succeeded yet"),
        *(
            ("left out", f"{count} lessons of {name}, which the rest of the site contradicts")
            for name, count in state["left_out"].items()
        ),
        *(("problem", problem) for problem in state["problems"]),
    ]
    for name, text in rows:
        print(f"{name:<9} {printable(text)}")


def doctor(options: Namespace, settings: Settings) -> int:
    print(f"ok    settings     {printable(str(options.config or 'the built-in defaults'))}")
    if options.config_only:
        return 0
    from milter_nb.doctor.checks import examine

    failed = 0
    for grade, subject, text in examine(settings):
        print(f"{grade:<5} {subject:<12} {printable(text)}", flush=True)
        failed += grade == "FAIL"
    if failed:
        output.warn(f"{failed} of the checks failed; each FAIL line names its fix")
    return 1 if failed else 0


def backup(options: Namespace, settings: Settings) -> None:
    from milter_nb.store.backup import write

    with connect(settings, "read") as database:
        counts = write(database, Path(options.file))
    print(f"wrote {counts['spam']} spam and {counts['ham']} ham to {printable(options.file)}")


def restore(options: Namespace, settings: Settings) -> None:
    from milter_nb.cli.learning import publish
    from milter_nb.store import backup

    backup.restore(settings, Path(options.file))
    with connect(settings, "write") as database:
        publish(settings, database)
        counts = Lessons(database).counts()
    print(f"restored {counts['spam']} spam and {counts['ham']} ham")
