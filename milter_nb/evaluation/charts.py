"""The report's charts, as coordinates for its template to draw."""

from collections.abc import Callable, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

import numpy as np

from milter_nb.config.settings import Limits
from milter_nb.evaluation.holdout import Scored
from milter_nb.evaluation.summary import by_side
from milter_nb.model.bayes import Floats

#: The plot's frame, within the template's 520 by 292 picture.
LEFT, RIGHT, TOP, BOTTOM = 56, 500, 26, 250
_CURVE_POINTS = 8


class Axis(NamedTuple):
    title: str
    place: Callable[[float], float]
    ticks: list[tuple[float, str]]


class Line(NamedTuple):
    legend: str
    #: Its CSS classes.
    style: str
    points: str


class Mark(NamedTuple):
    label: str
    x: float
    #: Without one, it is a vertical rule.
    y: float | None = None


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis
    lines: list[Line]
    marks: list[Mark]


def _linear(title: str, low: float, high: float) -> Axis:
    rough = (high - low) / 7
    power = 10 ** floor(log10(rough))
    step = next(digit * power for digit in (1, 2, 5, 10) if digit * power >= rough)

    def place(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (value - low) / (high - low), 1)

    ticks = [n * step for n in range(ceil(low / step), floor(high / step) + 1)]
    return Axis(title, place, [(place(tick), f"{tick:,g}") for tick in ticks])


def _logarithmic(title: str, least: float, most: float, ends: tuple[int, int], unit: str = "") -> Axis:
    """The lowest tick stands for 0."""
    low, high = ceil(log10(least)) - 1, ceil(log10(most))

    def place(value: float) -> float:
        return round(ends[0] + (ends[1] - ends[0]) * (log10(max(value, 10.0**low)) - low) / (high - low), 1)

    return Axis(
        title,
        place,
        [(place(10.0**p), f"{10.0**p:,g}{unit}" if p > low else "0") for p in range(low, high + 1)],
    )


def _points(x: Axis, y: Axis, xs: Sequence[float] | Floats, ys: Sequence[float] | Floats) -> str:
    return " ".join(f"{x.place(a)},{y.place(b)}" for a, b in zip(xs, ys, strict=True))


def _thresholds(limits: Limits) -> list[tuple[str, float]]:
    return [(f"{name} {at:g}", at) for name, at in limits._asdict().items() if at is not None]


def histogram(scored: Sequence[Scored], limits: Limits) -> Chart:
    ham, spam = by_side(scored)
    everything = np.concatenate((ham, spam, [at for _, at in _thresholds(limits)]))
    edges = np.linspace(everything.min() - 1, everything.max() + 1, 61)
    counts = [np.histogram(side, edges)[0] for side in (ham, spam)]
    x = _linear("Score", edges[0], edges[-1])
    y = _logarithmic("Messages", 1, max(2, *map(max, counts)), (BOTTOM, TOP))
    lines = [
        Line(name, f"area {name}", _points(x, y, edges.repeat(2), [0, *bars.repeat(2), 0]))
        for name, bars in zip(("ham", "spam"), counts, strict=True)
    ]
    return Chart("Scores", x, y, lines, [Mark(name, x.place(at)) for name, at in _thresholds(limits)])


def trade_off(scored: Sequence[Scored], limits: Limits) -> Chart:
    ham, spam = map(np.sort, by_side(scored))

    def errors(at: Floats) -> tuple[Floats, Floats]:
        return 100 - 100 * ham.searchsorted(at) / len(ham), 100 * spam.searchsorted(at) / len(spam)

    x = _logarithmic("Ham lost", 100 / len(ham), 100, (LEFT, RIGHT), "%")
    y = _logarithmic("Spam missed", 100 / len(spam), 100, (BOTTOM, TOP), "%")
    curve = errors(np.linspace(min(ham[0], spam[0]), max(ham[-1], spam[-1]) + 0.1, 600))
    lost, missed = errors(np.array([at for _, at in _thresholds(limits)]))
    marks = [
        Mark(name, x.place(a), y.place(b)) for (name, _), a, b in zip(_thresholds(limits), lost, missed, strict=True)
    ]
    return Chart("Ham lost against spam missed", x, y, [Line("", "line plain", _points(x, y, *curve))], marks)


def learning_curve(scored: Sequence[Scored], limits: Limits) -> Chart:
    """`scored` comes from a replay."""
    x = _linear("Lessons learned", 0, scored[-1].trained_on * 1.05)
    y = _logarithmic(f"Errors at {limits.tag:g}", 100 / len(scored), 100, (BOTTOM, TOP), "%")
    lines = []
    for name, spam in (("ham lost", False), ("spam missed", True)):
        rows = [
            (r.trained_on, 100 * ((r.verdict.score >= limits.tag) != spam)) for r in scored if r.lesson.spam == spam
        ]
        means = np.array([part.mean(0) for part in np.array_split(np.array(rows), min(_CURVE_POINTS, len(rows)))])
        lines.append(Line(name, "line spam" if spam else "line ham", _points(x, y, *means.T)))
    return Chart("Learning curve", x, y, lines, [])
