"""A message's evidence, gathered under words and phrases that a person can read."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from milter_nb.mail import features
from milter_nb.mail.extract import Extract
from milter_nb.mail.text import fold
from milter_nb.mail.tokens import tokenize
from milter_nb.model.bayes import Floats
from milter_nb.model.compiled import Model


class Clue(NamedTuple):
    where: str
    text: str


BASELINE = Clue("model", "baseline")


def clues(model: Model, extract: Extract) -> dict[Clue, float]:
    """The weights add up to the model's log-odds."""
    found = model.assess([extract]).features
    weights: Floats = model.log_ratios(0, found.slots)[0] * found.scales[0].repeat(found.sizes[0])
    total: dict[Clue, float] = defaultdict(float)
    total[BASELINE] = float(model.priors[0][0])
    names = _rich_names(extract) if model.facts.recipe.adaptive else _plain_names(extract)
    for name, weight in zip(names, weights.tolist(), strict=True):
        total[name] += weight
    if model.moments.size:
        total[Clue("measures", "size, links, capitals and the like")] = float(model.measured([extract])[0])
    return dict(total)


def _plain_names(extract: Extract) -> list[Clue]:
    text = fold(extract.text)
    tokens = tokenize(text, punctuation=False)
    return [Clue("text", text[start:end].decode()) for start, end in zip(tokens.starts, tokens.ends, strict=True)]


def _rich_names(extract: Extract) -> list[Clue]:
    layout = features.Layout([extract])
    spans = list(_spans(layout))
    keys, firsts = np.unique(layout.keys, return_index=True)
    places = features.WORDS + features.PAIRS + features.GRAMS
    names = [(places[key >> features.SLOT_BITS], spans[first]) for key, first in zip(keys, firsts, strict=True)]
    return [Clue(place, text) if text else BASELINE for place, text in names]


def _spans(layout: features.Layout) -> Iterator[str]:
    """The text behind each key. A 4-gram is credited to the word that holds its second byte."""
    starts, ends = layout.tokens.starts, layout.tokens.ends
    yield from (_shown(layout.words[starts[i] : ends[i]]) for i in range(layout.word_count))
    yield from (_shown(layout.words[starts[i] : ends[i + 1]]) for i in range(layout.pair_count))
    tokens = tokenize(layout.grams)
    holders = tokens.ends.searchsorted(np.arange(len(layout.grams) - 3) + 1, "right")
    yield from (_shown(layout.grams[tokens.starts[i] : tokens.ends[i]]) for i in holders)


def _shown(text: bytes) -> str:
    return " ".join(text.replace(b"\1", b"").decode("utf-8", "ignore").split())
