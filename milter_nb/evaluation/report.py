"""The page that `evaluate --html` writes."""

from pathlib import Path
from typing import Any

from milter_nb import pages
from milter_nb.config.settings import Limits
from milter_nb.evaluation import charts
from milter_nb.evaluation.examples import Example
from milter_nb.evaluation.holdout import Run


def write(
    path: Path, summary: dict[str, Any], run: Run, replay: Run, limits: Limits, worst: dict[bool, list[Example]]
) -> None:
    """`worst` has the worst-scored ham under False, and spam under True."""
    pages.write(
        path,
        "evaluation.html",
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
