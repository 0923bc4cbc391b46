"""Self-contained HTML pages. They name senders and subjects, so their files are private."""

from datetime import datetime
from pathlib import Path

import jinja2

from milter_nb import files
from milter_nb.errors import printable


def write(path: Path, template: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_plain_text,
    )
    environment.filters["day"] = lambda time: f"{datetime.fromtimestamp(time):%Y-%m-%d}"
    environment.filters["minute"] = lambda time: f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"
    page = environment.get_template(template).render(values)
    with files.replacing(path, 0o600) as stream:
        stream.write(page.encode())


def _as_plain_text(value: object) -> object:
    """Escaping leaves the characters that reverse or hide text. The templates' own markup is of a subclass."""
    return printable(value) if type(value) is str else value
