"""serve, status, doctor, backup, restore and release."""

import json
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from milter_nb import status as states
from milter_nb.cli import output
from milter_nb.config.settings import Settings
from milter_nb.errors import printable


def serve(options: Namespace, settings: Settings) -> None:
    from milter_nb.daemon.supervisor import Supervisor

    output.start_logging()
    Supervisor(settings, options.config).run()


def status(options: Namespace, settings: Settings) -> None:
    state = states.gather(settings)
    if options.json:
        print(json.dumps(state.as_json()))
    else:
        for name, text in _status_rows(state, time.time()):
            print(f"{name:<9} {printable(text)}")


def _status_rows(state: states.Status, now: float) -> Iterator[tuple[str, str]]:
    yield "lessons", f"{state.lessons.spam} spam, {state.lessons.ham} ham"
    if state.doubted:
        sources = ", ".join(f"{count} from {name or '`learn`'}" for name, count in state.doubted.items())
        yield "doubted", f"{sum(state.doubted.values())} of them ({sources}); `milter-nb evaluate` lists them"
    if state.correspondents:
        yield "sent to", f"{state.correspondents} addresses"
    if model := state.model:
        yield "model", f"{model.id}, {model.recipe.method}, published {states.ago(now - model.built)}"
    else:
        yield "model", "none"
    if shares := state.starter_shares:
        yield "starter", f"{shares['spam']:.0%} of what the model knows of spam, and {shares['ham']:.0%} of ham"
    until = f" until {state.missing_in_words} are learned" if state.missing_in_words else ""
    yield "verdicts", "on" if state.trained else f"off: mail passes unscored{until}"
    if state.last_run_failed:
        earlier = (
            f"the last good one was {states.ago(now - state.last_success)}" if state.last_success else "so far all have"
        )
        yield "learning", f"the last run failed; {earlier}"
    elif state.last_success:
        yield "learning", f"last succeeded {states.ago(now - state.last_success)}"
    else:
        yield "learning", "has not succeeded yet"
    yield from (("problem", problem) for problem in state.problems)
    yield from (("warning", warning) for warning in state.warnings)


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

    counts = write(settings, Path(options.file))
    print(f"wrote {counts.spam} spam and {counts.ham} ham to {printable(options.file)}")


def restore(options: Namespace, settings: Settings) -> None:
    from milter_nb.training import upkeep

    counts = upkeep.restore(settings, Path(options.file), output.progress)
    print(f"restored {counts.spam} spam and {counts.ham} ham")


def release(options: Namespace, settings: Settings) -> None:
    from milter_nb.release import hold
    from milter_nb.training.local import learn_ham

    released = hold.release(options.queue_id, settings.milter.subject_tag)
    print(f"released {options.queue_id} to {printable(', '.join(released.recipients))}", flush=True)
    try:
        hold.start_queue_run()
    except hold.PostfixError:
        output.warn("Postfix does not answer, so the message waits in its queue; check `postfix status`")
    learn_ham(settings, released.raw, hold.PLACE)  # after delivering, which must not depend on the store
