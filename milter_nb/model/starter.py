"""The starter model: counts from public mail, which are the prior that a site's own lessons start from."""

from typing import NamedTuple

import numpy as np

from milter_nb.mail.families import GROUPS
from milter_nb.model.bayes import Floats, Indexes
from milter_nb.model.recipe import Facts

#: What one of its lessons counts for beside one of the site's. More would outvote a site that knows better.
WEIGHT = 0.25
_SPAM_FOR_HALF = 10
_IS_SITES_OWN = np.array([not family.in_starter for family in GROUPS])


class Starter(NamedTuple):
    slots: Indexes
    #: By class and slot.
    counts: Floats


def family_weights(facts: Facts) -> Floats:
    """The families that the starter lacks count for less while the site has little spam.

    Until it has some, everything in them is known from ham alone, down to the recipient's own address.
    """
    if not facts.recipe.starter:
        return np.ones(1)
    return np.where(_IS_SITES_OWN, (facts.spam + 1) / (facts.spam + 1 + _SPAM_FOR_HALF), 1.0)
