"""Progress, warnings and logs, all on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from milter_nb.errors import printable


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    """A bar, on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from shutil import get_terminal_size

    from tqdm import tqdm

    width, height = get_terminal_size()  # tqdm alone draws nothing on a terminal that gives no size
    with tqdm(desc=title, total=total, unit=" messages", leave=False, ncols=width - 1, nrows=height) as bar:
        yield bar.update


def warn(text: str) -> None:
    print(f"milter-nb: {printable(text)}", file=sys.stderr)


def start_logging() -> None:
    """Ours alone: IMAPClient's own log would quote mail."""
    import logging

    logger = logging.getLogger("milter_nb")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
