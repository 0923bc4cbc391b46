"""One self-contained HTML page. It names senders and subjects, so the file is private."""

from datetime import date
from importlib.resources import files as resources
from pathlib import Path
from typing import Any

import jinja2

from milter_nb import files
from milter_nb.config.settings import Limits
from milter_nb.evaluation import charts
from milter_nb.evaluation.examples import Example
from milter_nb.evaluation.holdout import Run


def write(
    path: Path, summary: dict[str, Any], run: Run, replay: Run, limits: Limits, worst: dict[bool, list[Example]]
) -> None:
    """`worst` has the worst-scored ham under False, and spam under True."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["day"] = date.fromtimestamp
    template = environment.from_string(resources("milter_nb.evaluation").joinpath("report.html").read_text("utf-8"))
    page = template.render(
        summary=summary,
        tag=limits.tag,
        frame=charts,
        charts=[
            charts.histogram(run.scored, limits),
            charts.trade_off(run.scored, limits),
            charts.learning_curve(replay.scored, limits),
        ],
        worst=worst,
    )
    with files.replacing(path, 0o600) as stream:
        stream.write(page.encode())
