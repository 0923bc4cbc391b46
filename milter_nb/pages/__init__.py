"""Self-contained HTML pages. They name senders and subjects, so their files are private."""

from datetime import datetime
from pathlib import Path

import jinja2

from milter_nb import files


def write(path: Path, template: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["day"] = lambda time: f"{datetime.fromtimestamp(time):%Y-%m-%d}"
    environment.filters["minute"] = lambda time: f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"
    page = environment.get_template(template).render(values)
    with files.replacing(path, 0o600) as stream:
        stream.write(page.encode())
