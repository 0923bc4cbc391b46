"""The command line."""

import argparse
import re
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn

_PATHS = "a message file, an mbox, a Maildir, a folder of message files, or - for standard input"


class _OneLineErrors(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"milter-nb: {message}; see `{self.prog} --help`\n")


def parser() -> argparse.ArgumentParser:
    top = _OneLineErrors(prog="milter-nb", description="A naive Bayes spam filter for Postfix and Sendmail.")
    top.add_argument("--config", metavar="FILE", help="default: $MILTER_NB_CONFIG, else /etc/milter-nb/config.yaml")
    top.add_argument("--version", action="store_true", help="show the version")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, module: str, summary: str, *, json: bool = False) -> argparse.ArgumentParser:
        found: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
        found.set_defaults(module=module)
        found.add_argument("--config", metavar="FILE", default=argparse.SUPPRESS, help=argparse.SUPPRESS)
        if json:
            found.add_argument("--json", action="store_true", help="print JSON")
        return found

    command("serve", "operating", "run the milter in the foreground")
    _training(command)
    _scoring(command)
    command("status", "operating", "show the state of the model and of training", json=True)
    _measuring(command)
    _history(command)
    release = command("release", "operating", "deliver a held message as good mail, and learn it")
    release.add_argument("queue_id", metavar="QUEUE_ID", type=_queue_id)
    doctor = command("doctor", "operating", "check the settings and the whole installation")
    doctor.add_argument("--config-only", action="store_true", help="check only the settings")
    command("backup", "operating", "write the whole store to one file").add_argument("file", metavar="FILE")
    command("restore", "operating", "replace the store with a backup").add_argument("file", metavar="FILE")
    return top


def _training(command: Any) -> None:
    train = command("train", "training", "learn from the configured IMAP folders")
    train.add_argument("--watch", action="store_true", help="keep running, and learn as people sort")
    learn = command("learn", "training", "learn from local mail")
    _labelled_paths(learn)
    learn.add_argument(
        "--sent",
        metavar="PATH",
        nargs="+",
        action="extend",
        default=[],
        help="our users' sent mail, for its recipients",
    )
    learn.add_argument("--account", metavar="NAME", type=str.lower, default="", help="as this account's own lessons")
    forget = command("forget", "training", "remove the lessons that meet all the conditions given")
    forget.add_argument("paths", nargs="*", metavar="PATH", help=f"these messages: {_PATHS}")
    forget.add_argument(
        "--lesson", metavar="ID", type=_lesson_id, action="append", default=[], help="one that `explain` names"
    )
    forget.add_argument("--account", metavar="NAME", type=str.lower, help="learned from this account")
    forget.add_argument("--folder", metavar="NAME", help="learned from this IMAP folder or local path")
    forget.add_argument("--since", metavar="DATE", type=_start, help="learned on or after DATE, like 2027-01-31")
    forget.add_argument("--until", metavar="DATE", type=_end, help="learned on or before DATE")
    forget.add_argument("--dry-run", action="store_true", help="only say how many would go")


def _scoring(command: Any) -> None:
    classify = command("classify", "scoring", "score local mail", json=True)
    classify.add_argument("paths", nargs="+", metavar="PATH", help=_PATHS)
    explain = command("explain", "scoring", "show why a message scores as it does", json=True)
    explain.add_argument("path", metavar="PATH", help=_PATHS)
    for each in (classify, explain):
        each.add_argument(
            "--recipient", metavar="ADDRESS", action="append", default=[], help="score for this recipient"
        )


def _measuring(command: Any) -> None:
    evaluate = command("evaluate", "measuring", "measure the filter on its lessons, or on the mail given", json=True)
    evaluate.add_argument("--html", metavar="FILE", help="also write a report with charts")
    evaluate.add_argument("--recipient", metavar="ADDRESS", help="measure on this recipient's own lessons")
    evaluate.add_argument(
        "--class-weight", metavar="CLASS=W", type=_weight, action="append", default=[],
        help="try this weight for ham or spam, beside the configured one",
    )  # fmt: skip
    evaluate.add_argument("--gaussian-weight", metavar="W", type=_gaussian, help="try this model.gaussian_weight")
    tune = command("tune", "measuring", "propose thresholds for a budget of lost ham", json=True)
    tune.add_argument("--max-ham-lost", metavar="RATE", type=_rate, default=0.001, help="default: 0.1%%")
    tune.add_argument("--write", action="store_true", help="put them in the settings file")
    for each in (evaluate, tune):
        each.add_argument(
            "--folds", metavar="K", type=_folds, help="cross-validate, instead of replaying in time order"
        )
        _labelled_paths(each)


def _history(command: Any) -> None:
    history = command("history", "history", "show the daemon's verdicts; without a filter, a summary by day", json=True)
    history.add_argument("--since", metavar="WHEN", type=_ago_or(_start), help="like 1d, 12h or 2027-01-31")
    history.add_argument("--until", metavar="WHEN", type=_ago_or(_end), help="the same")
    history.add_argument(
        "--from", dest="sender", metavar="ADDRESS", type=_address, help="or a domain with its subdomains"
    )
    history.add_argument("--to", dest="recipient", metavar="ADDRESS", type=_address, help="the same, before any alias")
    history.add_argument("--subject", metavar="WORDS", type=_text, help="only spam's Subject is kept")
    history.add_argument("--verdict", choices=["ham", "spam", "quarantine", "reject", "untrained", "unscored"])
    history.add_argument("--queue-id", metavar="ID", type=_queue_id)
    history.add_argument("--held", action="store_true", help="what is still in the hold queue")
    history.add_argument("--disagreements", action="store_true", help="where we and the other filter differed")
    history.add_argument("--html", metavar="FILE", help="write a page with charts instead")


def _labelled_paths(command: argparse.ArgumentParser) -> None:
    for side in ("spam", "ham"):
        command.add_argument(f"--{side}", metavar="PATH", nargs="+", action="extend", default=[], help=_PATHS)
    command.add_argument(
        "--category",
        metavar="NAME=PATH",
        action="append",
        default=[],
        help="mail of one of the configured categories",
    )


def _start(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise argparse.ArgumentTypeError("write it like 2027-01-31 or 2027-01-31T14:30") from None


def _ago_or(parse_date: Callable[[str], float]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        from milter_nb.config.values import duration

        try:
            return time.time() - duration(text)
        except ValueError:
            return parse_date(text)

    return parse


def _text(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise argparse.ArgumentTypeError("is not valid UTF-8; check the terminal's encoding, and type it again")
    return text


def _address(text: str) -> str:
    return re.sub(r"^(?:\*?@)?(?:\*?\.)?", "", _text(text).strip("<> ").lower()).rstrip(".")


def _queue_id(text: str) -> str:
    return _text(text).rstrip("!*:")


def _lesson_id(text: str) -> bytes:
    if not re.fullmatch(r"[0-9a-fA-F]{32}", text):
        raise argparse.ArgumentTypeError("must be a lesson's id, as `explain` shows it")
    return bytes.fromhex(text)


def _end(text: str) -> float:
    return _start(text) + (86400 if len(text) <= len("2027-01-31") else 0)


def _folds(text: str) -> int:
    if not text.isdecimal() or not 2 <= int(text) <= 100:
        raise argparse.ArgumentTypeError("must be a whole number from 2 to 100")
    return int(text)


def _rate(text: str) -> float:
    found = re.fullmatch(r"(\d*\.?\d+) ?(%?)", text.strip())
    rate = float(found[1]) / (100 if found[2] else 1) if found else 0
    # A bare 0.1 could mean 0.1% or 10%.
    if not 0 < rate < (0.5 if text.strip().endswith("%") else 0.05):
        raise argparse.ArgumentTypeError("write a share above 0 and under 50% with a percent sign, like 0.1%")
    return rate


def _weight(text: str) -> tuple[str, float]:
    found = re.fullmatch(r"(ham|spam)=(\d*\.?\d+)", text)
    if not found or not 0.1 <= float(found[2]) <= 100:
        raise argparse.ArgumentTypeError("write it like ham=5, with a weight from 0.1 to 100")
    return found[1], float(found[2])


def _gaussian(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or float(text) > 10:
        raise argparse.ArgumentTypeError("must be a number from 0 to 10")
    return float(text)
