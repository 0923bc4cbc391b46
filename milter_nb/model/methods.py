"""What each value of `model.method` stands for. Nothing else asks which one is in use."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from milter_nb.model import doubt, full_fit, textbook
from milter_nb.model.compiled import Model
from milter_nb.model.fit import Fit
from milter_nb.model.lesson import Lesson, Taught
from milter_nb.model.order import Loader
from milter_nb.model.recipe import Recipe


class Method(NamedTuple):
    model: type[Model]
    fit: type[Fit]
    #: A full compile, with the arguments of full_fit.fit_all.
    fit_all: Callable[..., tuple[Fit, list[Taught]]]
    #: None if it doubts no lesson.
    doubted_among: Callable[[Sequence[Lesson], Loader], list[Lesson]] | None


_METHODS = {
    "adaptive": Method(Model, Fit, full_fit.fit_all, doubt.doubted_among),
    "textbook": Method(textbook.TextbookModel, textbook.TextbookFit, textbook.fit_all, None),
}


def of(recipe: Recipe) -> Method:
    return _METHODS[recipe.method]
