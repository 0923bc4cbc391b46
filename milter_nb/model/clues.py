"""A message's evidence, gathered under words and phrases that a person can read."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from milter_nb.mail import features
from milter_nb.mail.extract import Extract
from milter_nb.mail.families import GROUPS, Clue, Folded, Place
from milter_nb.mail.features import WORD_MARK
from milter_nb.mail.folding import fold
from milter_nb.mail.tokens import tokenize
from milter_nb.model import starter
from milter_nb.model.bayes import Floats
from milter_nb.model.compiled import Model, featurize


class _Span(NamedTuple):
    """The text behind a key, and where that starts among the layout's words or grams."""

    start: int
    text: bytes


#: The prior, and the features that stand for no words.
BASELINE = Clue(Place.TEXT, "")


def clues(model: Model, extract: Extract) -> dict[Clue, float]:
    """The weights add up to the log-odds of what the extract says, as a whole."""
    found = starter.evened(featurize(model.facts.recipe, [extract]), model.facts)
    weights: Floats = model.spam_ratios(found.slots) * found.scales[0].repeat(found.sizes[0])
    total: dict[Clue, float] = defaultdict(float)
    total[BASELINE] = float(model.priors[0][0])
    names = _rich_names(extract) if model.facts.recipe.adaptive else _plain_names(extract)
    for name, weight in zip(names, weights.tolist(), strict=True):
        total[name] += weight
    if model.moments.size:
        total[Clue(Place.MEASURES, "size, links, capitals and the like")] = float(model.measured([extract])[0])
    return dict(total)


def _plain_names(extract: Extract) -> list[Clue]:
    text = fold(extract.text)
    tokens = tokenize(text, punctuation=False)
    return [Clue(Place.TEXT, text[start:end].decode()) for start, end in zip(tokens.starts, tokens.ends, strict=True)]


def _rich_names(extract: Extract) -> Iterator[Clue]:
    layout, folded = features.Layout([extract]), Folded.of(extract)
    leads = {Place.SUBJECT: folded.subject, Place.SENDER: folded.sender}
    spans, families = list(_spans(layout)), layout.keys >> features.SLOT_BITS
    family_starts = [spans[first].start for first in np.unique(families, return_index=True)[1]]
    for first in np.unique(layout.keys, return_index=True)[1]:
        span, family = spans[first], GROUPS[families[first]]
        offset = span.start - family_starts[families[first]] - len(WORD_MARK)
        place = family.led_by if family.led_by and offset < len(leads[family.led_by]) - 1 else family.place
        text = " ".join(span.text.replace(b"\1", b"").decode("utf-8", "ignore").split())
        yield Clue(place, text) if text else BASELINE


def _spans(layout: features.Layout) -> Iterator[_Span]:
    """One for each key. A 4-gram is credited to the word that holds its second byte."""
    starts, ends = layout.tokens.starts.tolist(), layout.tokens.ends.tolist()
    yield from (_Span(starts[i], layout.words[starts[i] : ends[i]]) for i in range(layout.word_count))
    yield from (_Span(starts[i], layout.words[starts[i] : ends[i + 1]]) for i in range(layout.pair_count))
    tokens = tokenize(layout.grams)
    holders = tokens.ends.searchsorted(np.arange(len(layout.grams) - 3) + 1, "right")
    for position, holder in enumerate(holders):
        yield _Span(position, layout.grams[tokens.starts[holder] : tokens.ends[holder]])
