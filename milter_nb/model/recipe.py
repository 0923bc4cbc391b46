"""Everything that decides what model a set of lessons compiles to."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

#: Raise this with any change to features or fitting: stored models then recompile.
VERSION = 4
DEFAULT_ALPHA = {"adaptive": 0.05, "textbook": 1.0}


class Recipe(NamedTuple):
    method: str = "adaptive"
    alpha: float = DEFAULT_ALPHA["adaptive"]
    ham_weight: float = 1.0
    spam_weight: float = 1.0
    gaussian_weight: float = 0.0
    #: Names, and whether each counts as spam.
    categories: tuple[tuple[str, bool], ...] = ()
    personal: bool = False
    origin: bool = True
    starter: bool = True
    version: int = VERSION

    @property
    def classes(self) -> list[str]:
        return ["ham", "spam", *(name for name, _ in self.categories)]


class Facts(NamedTuple):
    """What a model says of itself, beside its tables."""

    recipe: Recipe
    id: str = ""
    built: float = 0.0
    #: The lessons of each class, doubted ones included.
    ham: int = 0
    spam: int = 0
    corrections: int = 0
    #: Lessons added one by one since the last full compile.
    drift: int = 0
    #: The evidence that scores 5.0.
    tag_point: float = 0.0
    #: The log-odds with which a passage scores 5.0.
    passage_point: float = 0.0
    #: By the name of each trait of origin, its log-likelihood ratio. Empty where the site cannot see its clients.
    traits: Mapping[str, float] = {}
    #: The benefit of the doubt, in log-odds.
    benefit: float = 0.0
    #: How much more evidence it takes to score 5.0 if the client cannot be seen.
    unseen_margin: float = 0.0
    #: The letters and scripts beyond ASCII that the site's good mail has.
    letters: Sequence[str] = ()
    #: For ham and for spam, the share of all counts that is the starter's.
    starter_shares: Sequence[float] = (0.0, 0.0)
    #: For each table, the weight of the lessons in each class.
    messages: tuple[tuple[float, ...], ...] = ()
    #: The Gaussian part: means, then variances, by class and measure.
    moments: tuple[tuple[tuple[float, ...], ...], ...] = ()

    @property
    def text_point(self) -> float:
        """The evidence that scores 5.0 without any from origin."""
        return self.tag_point + self.unseen_margin

    def dumps(self) -> str:
        return json.dumps({**self._asdict(), "recipe": self.recipe._asdict()})

    @classmethod
    def loads(cls, text: str | bytes) -> "Facts":
        """Raises ValueError for facts that another version wrote."""
        found = json.loads(text)
        recipe = found.pop("recipe")
        if recipe["version"] != VERSION:
            raise ValueError("another release compiled it")
        recipe["categories"] = tuple(map(tuple, recipe["categories"]))
        return cls(Recipe(**recipe), **found)
