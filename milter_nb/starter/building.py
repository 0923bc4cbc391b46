"""Mail from several archives to counts that tell spam from good mail, and nothing else about that mail."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milter_nb.mail import features
from milter_nb.mail.extract import Extract
from milter_nb.mail.families import GROUPS
from milter_nb.mail.features import SLOT_BITS, Features
from milter_nb.model.bayes import Indexes
from milter_nb.model.fit import Fit
from milter_nb.model.lesson import Lesson
from milter_nb.model.order import in_order, steps
from milter_nb.model.recipe import Facts, Recipe
from milter_nb.model.starter import Starter

SENDERS = 3  # must share a feature, so that nothing of one person's is kept
# A feature that this share of one archive has, and next to no other mail, is that archive's name, footer or markup.
_HABIT, _NEARLY_ALL = 0.04, 0.95
# A small archive is often all there is of its kind of mail, so it is gone over several times.
_SMALL, _TURNS = 450, 3
_LEAST_COUNT = 1.0
#: At about 4 bytes each, these stay well within 3 MB.
_MAX_SLOTS = 400_000
_RECIPE = Recipe(origin=False, starter=False)
_IN_STARTER = np.array([family.in_starter for family in GROUPS])
# As it is written, and as list archives and the Enron corpus spell it.
_ADDRESS = re.compile(rb"[\w.+=-]{1,64}(?:@| at | @ )[\w-]++(?: ?\. ?[\w-]++)+")
# Made-up and anonymised mail has its hosts under these (RFC 2606), and it is all good mail.
_PLACEHOLDER = re.compile(rb"\.example\b|\bexample\.(?=[a-z])")


class Mail(NamedTuple):
    spam: bool
    extract: Extract


def build(archives: Mapping[str, Sequence[Mail]]) -> Starter:
    """The same mail always gives the same counts."""
    extracts: dict[bytes, Extract] = {}
    lessons = []
    for name, mails in archives.items():
        for turn in range(_TURNS if len(mails) < _SMALL else 1):
            for spam, extract in mails:
                identity = sha256(b"%d %s" % (turn, extract.pack())).digest()
                if identity not in extracts:
                    extracts[identity] = _anonymous(extract)
                    lessons.append(Lesson(identity, spam, None, 0.0, folder=name))
    fit, is_kept = Fit(Facts(_RECIPE)), _worth_keeping(archives)
    for step in steps(in_order(lessons)):
        found = fit.unreviewed(step, [extracts[lesson.identity] for lesson in step])
        fit.teach(found._replace(features=_only(found.features, is_kept)))
    slots = fit.tables[0].seen.nonzero()[0]
    totals = fit.tables[0].at(slots).sum(0)
    heaviest = np.argsort(-totals, kind="stable")[: min(_MAX_SLOTS, np.count_nonzero(totals >= _LEAST_COUNT))]
    slots = slots[np.sort(heaviest)]
    return Starter(slots, fit.tables[0].at(slots))


def _anonymous(extract: Extract) -> Extract:
    """Archives differ in the headers that they keep. Published phishing has its links spoilt as hxxp."""

    def cleaned(text: bytes) -> bytes:
        return _PLACEHOLDER.sub(b"", _ADDRESS.sub(b" ", text.replace(b"hxxp", b"http")))

    short = extract.shortened()
    return Extract(cleaned(short.text), cleaned(short.subject), links=cleaned(short.links), parts=cleaned(short.parts))


def _worth_keeping(archives: Mapping[str, Sequence[Mail]]) -> NDArray[np.bool_]:
    """By slot."""
    by_sender: dict[str, list[Indexes]] = defaultdict(list)
    # The messages that have it: in all archives, and in the one where it is a habit.
    in_all, as_habit = np.zeros((2, 1 << SLOT_BITS), np.int32)
    for name, mails in archives.items():
        slots = [features.rich([_anonymous(extract)]).slots for _, extract in mails]
        for (_, extract), own in zip(mails, slots, strict=True):
            by_sender[extract.source().sender or name].append(own)  # mail without From may all be one person's
        messages = _groups_with([own] for own in slots)
        in_all += messages
        as_habit = np.maximum(as_habit, messages * (messages > max(SENDERS, _HABIT * len(mails))))
    is_kept: NDArray[np.bool_] = (_groups_with(by_sender.values()) >= SENDERS) & (as_habit < _NEARLY_ALL * in_all)
    return is_kept


def _groups_with(groups: Iterable[list[Indexes]]) -> NDArray[np.int32]:
    """For each slot, how many groups have it."""
    counts = np.zeros(1 << SLOT_BITS, np.int32)
    for group in groups:
        counts[np.concatenate(group)] += 1  # once, however often a slot stands there
    return counts


def _only(found: Features, is_kept: NDArray[np.bool_]) -> Features:
    groups = np.arange(found.sizes.size).repeat(found.sizes.ravel())
    chosen = is_kept[found.slots] & _IN_STARTER[groups % len(GROUPS)]
    sizes = np.bincount(groups[chosen], minlength=found.sizes.size).reshape(found.sizes.shape)
    return Features(found.slots[chosen], sizes, found.scales)
