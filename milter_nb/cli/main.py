"""The entry point. An error is one line on standard error, and a non-zero exit."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from milter_nb.cli import arguments
from milter_nb.errors import MilterNBError, about, printable, safe_summary


def main(argv: Sequence[str] | None = None) -> int:
    parser = arguments.parser()
    options = parser.parse_args(argv)
    if options.version:
        print("milter-nb", import_module("importlib.metadata").version("milter-nb"))
        return 0
    if not options.command:
        parser.print_help(sys.stderr)
        return 2
    from milter_nb.config import load

    try:
        options.config = load.find(options.config)
        settings = load.load(options.config)
        command = getattr(import_module(f"milter_nb.cli.{options.module}"), options.command)
        status: int = command(options, settings) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except MilterNBError as error:
        problems = str(error).split("\n")
    except OSError as error:
        problems = [str(about(error))]
    except Exception as error:
        problems = [f"unexpected {safe_summary(error)}; please report it"]
    for problem in problems:
        print(f"milter-nb: {printable(problem)}", file=sys.stderr)
    return 1


def run() -> NoReturn:
    # numpy would start a thread on each core for linear algebra, which nothing here uses. That costs 70 ms of CPU.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(10_000)  # hardly anything here forms a cycle, and looking for them so often costs 3%
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main()
    with suppress(OSError):
        sys.stderr.flush()
        sys.stdout.flush()
    os._exit(status)  # everything is closed, and unloading numpy would add 30% to scoring one message
