"""Categories: a second table of counts, with a class for each beside plain ham and spam. It changes no verdict."""

from collections.abc import Sequence

import numpy as np

from milter_nb.model.bayes import Floats, Indexes, log_priors
from milter_nb.model.lesson import Lesson
from milter_nb.model.recipe import Recipe

#: A quarter of the verdict's slots, since there is a row for each category.
BITS = 20


def classes_of(recipe: Recipe, lessons: Sequence[Lesson]) -> Indexes:
    """A lesson without a category, or with one that the settings have lost, is plain ham or spam."""
    classes = {name: index for index, name in enumerate(recipe.classes)}
    return np.array([classes.get(lesson.category or "", lesson.spam) for lesson in lessons], np.intp)


def even_priors(recipe: Recipe, messages: Floats) -> Floats:
    """Their logs, with each class that has lessons as likely as its side's class weight says."""
    is_spam = [False, True, *(spam for _, spam in recipe.categories)]
    return log_priors(np.where(is_spam, recipe.spam_weight, recipe.ham_weight) * (messages > 0))


def likeliest(recipe: Recipe, over_ham: Floats) -> list[str]:
    """`over_ham` has log-odds by further class and message."""
    best = np.where(over_ham.max(0) > 0, over_ham.argmax(0) + 1, 0)
    return [recipe.classes[index] for index in best]
