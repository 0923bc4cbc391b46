"""A message's evidence, gathered under words and phrases that a person can read."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from milter_nb.mail import features
from milter_nb.mail.extract import Extract
from milter_nb.mail.features import WORD_MARK
from milter_nb.mail.folding import fold
from milter_nb.mail.tokens import tokenize
from milter_nb.model.bayes import Floats
from milter_nb.model.compiled import Model, featurize

#: Where a clue can be read.
PLACES = ("subject", "sender", "header", "link", "part", "text", "measures")
_PLACE_OF_FAMILY = {"header": "header", "subject": "subject", "links": "link", "parts": "part", "sender": "sender"}


class Clue(NamedTuple):
    where: str
    text: str


class _Span(NamedTuple):
    """The text behind a key, and where that starts among the layout's words or grams."""

    start: int
    text: bytes


BASELINE = Clue("model", "baseline")


def clues(model: Model, extract: Extract) -> dict[Clue, float]:
    """The weights add up to the log-odds of the extract as a whole."""
    found = featurize(model.facts.recipe, [extract])
    weights: Floats = model.spam_ratios(found.slots) * found.scales[0].repeat(found.sizes[0])
    total: dict[Clue, float] = defaultdict(float)
    total[BASELINE] = float(model.priors[0][0])
    names = _rich_names(extract) if model.facts.recipe.adaptive else _plain_names(extract)
    for name, weight in zip(names, weights.tolist(), strict=True):
        total[name] += weight
    if offset := float(found.offsets[0]):
        total[Clue("link", "a link to the sender's own domain")] = offset
    if model.moments.size:
        total[Clue("measures", "size, links, capitals and the like")] = float(model.measured([extract])[0])
    return dict(total)


def _plain_names(extract: Extract) -> list[Clue]:
    text = fold(extract.text)
    tokens = tokenize(text, punctuation=False)
    return [Clue("text", text[start:end].decode()) for start, end in zip(tokens.starts, tokens.ends, strict=True)]


def _rich_names(extract: Extract) -> Iterator[Clue]:
    layout, sources = features.Layout([extract]), features.sources(extract)
    spans, families = list(_spans(layout)), layout.keys >> features.SLOT_BITS
    family_starts = [spans[first].start for first in np.unique(families, return_index=True)[1]]
    for first in np.unique(layout.keys, return_index=True)[1]:
        span, family = spans[first], features.FAMILIES[families[first]]
        offset = span.start - family_starts[families[first]] - len(WORD_MARK)
        where = _PLACE_OF_FAMILY.get(family, "text")
        if where == "text" and offset < len(sources.subject) - 1:
            where = "subject"
        elif where == "header" and offset < len(sources.sender) - 1:
            where = "sender"
        text = " ".join(span.text.replace(b"\1", b"").decode("utf-8", "ignore").split())
        yield Clue(where, text) if text else BASELINE


def _spans(layout: features.Layout) -> Iterator[_Span]:
    """One for each key. A 4-gram is credited to the word that holds its second byte."""
    starts, ends = layout.tokens.starts.tolist(), layout.tokens.ends.tolist()
    yield from (_Span(starts[i], layout.words[starts[i] : ends[i]]) for i in range(layout.word_count))
    yield from (_Span(starts[i], layout.words[starts[i] : ends[i + 1]]) for i in range(layout.pair_count))
    tokens = tokenize(layout.grams)
    holders = tokens.ends.searchsorted(np.arange(len(layout.grams) - 3) + 1, "right")
    for position, holder in enumerate(holders):
        yield _Span(position, layout.grams[tokens.starts[holder] : tokens.ends[holder]])
