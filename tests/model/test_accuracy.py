"""The whole model on hard, seeded mail. The bounds are close, so that a fault in any part of it shows."""

from functools import cache
from hashlib import sha256
from random import Random
from typing import NamedTuple

import numpy as np
import pytest

from milter_nb.config.settings import ModelSettings, Settings
from milter_nb.mail.origin import Origin
from milter_nb.model.full_fit import Background, fit_all
from milter_nb.model.lesson import Lesson
from milter_nb.modelfile import starter
from milter_nb.modelfile.live import Models
from milter_nb.policy.verdict import Envelope
from milter_nb.scan import Reading, Scanner
from tests.support.hard_mail import mail


class Errors(NamedTuple):
    #: In percent.
    good_tagged: float
    spam_missed: float
    #: The scores that 1 in 20 of each kind of good mail reach, which show how much room it has.
    talk: float
    offers: float


@cache
def errors(count=800, spam_kept=1.0, misfiled=0.1, hidden=False, **model):
    def seen(extract):
        return extract._replace(origin=Origin(author=extract.origin.author)) if hidden else extract

    chance, settings = Random(0), Settings(model=ModelSettings(**model))
    past = [(kind, seen(extract)) for kind, extract in mail(1, count) if kind != "spam" or chance.random() < spam_kept]
    lessons = [
        Lesson(sha256(b"%d" % number).digest(), kind == "spam" and chance.random() >= misfiled, None, number)
        for number, (kind, _) in enumerate(past)
    ]
    background = Background(starter.for_recipe(settings.recipe))
    fit, _ = fit_all(settings.recipe, lessons, lambda some: [past[each.date][1] for each in some], background)
    kinds, extracts = zip(*mail(2, 1500, later=True), strict=True)
    readings = [Reading(seen(extract), Envelope()) for extract in extracts]
    scores = np.array([each.score for each in Scanner(settings, Models(fit.model(), None)).verdicts(readings)])
    talk, offers, spam = (scores[np.array(kinds) == kind] for kind in ("talk", "offer", "spam"))
    good = np.concatenate((talk, offers))
    return Errors(100 * (good >= 5).mean(), 100 * (spam < 5).mean(), np.quantile(talk, 0.95), np.quantile(offers, 0.95))


SITES = {
    "careless": ({}, Errors(0, 4.3, -4.1, 2.2)),
    "very careless": ({"misfiled": 0.3}, Errors(0, 15.4, -5.4, 1.4)),
    "little spam": ({"spam_kept": 0.05}, Errors(0, 37.0, -7.3, -4.5)),
    "few lessons": ({"count": 60, "spam_kept": 0.3, "misfiled": 0}, Errors(0, 29.9, -1.4, -0.1)),
    "no spam": ({"count": 300, "spam_kept": 0}, Errors(0, 49.2, -5.1, -4.6)),
    "behind a gateway": ({"hidden": True}, Errors(0, 32.2, -1.9, 2.8)),
}


@pytest.mark.parametrize("name", SITES)
def test_no_site_fares_worse_than_it_has(name):
    """If a change is for the better on the benchmarks, put its figures here."""
    site, bounds = SITES[name]
    found = errors(**site)

    assert found.good_tagged == bounds.good_tagged
    assert found.spam_missed < bounds.spam_missed + 1.5
    assert found.talk < bounds.talk + 0.3
    assert found.offers < bounds.offers + 0.3


@pytest.mark.parametrize("part", ["origin", "starter"])
def test_without_it_three_times_as_much_spam_is_missed(part):
    assert errors(**{part: False}).spam_missed > 3 * errors().spam_missed
