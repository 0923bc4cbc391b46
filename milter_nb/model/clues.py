"""A message's hashed features, as words and phrases that a person can read."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from milter_nb.mail import features
from milter_nb.mail.extract import Extract
from milter_nb.mail.families import GROUPS, Clue, Folded, Place
from milter_nb.mail.features import WORD_MARK
from milter_nb.mail.tokens import tokenize


class _Span(NamedTuple):
    """The text behind a key, and where that starts among the layout's words or grams."""

    start: int
    text: bytes


#: The prior, and the features that stand for no words.
BASELINE = Clue(Place.TEXT, "")


def of_features(extract: Extract) -> Iterator[Clue]:
    """In the order of features.rich."""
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
