"""Made-up mail whose classes overlap, with some of its labels wrong."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.evaluation.statistics import auc
from milter_nb.mail import features
from milter_nb.mail.extract import Extract
from milter_nb.model import doubt, fit, misfiling, plain_counts
from milter_nb.model.full_fit import Background, fit_all
from milter_nb.model.lesson import Lesson
from milter_nb.model.recipe import Recipe

WORDS = np.array([f"w{number:x}q" for number in range(3000)])


@cache
def mail(seed, count):
    """Each class has common topics and rare ones. A rare topic's mail shares most words with the other class."""
    chance, made = np.random.default_rng(seed), []
    for spam in np.arange(count) % 2 == 1:
        topic = min(chance.geometric(0.45) - 1, 7)
        own, dressed_as = 2000 + 40 * (2 * topic + spam), 1000 + 300 * (spam != (topic >= 4))
        pools = [(0, 1000, 40), (dressed_as, 300, 20), (own, 40, 10)]
        words = np.concatenate([start + chance.integers(size, size=taken) for start, size, taken in pools])
        text = " ".join(WORDS[chance.permutation(words)]).encode()
        made.append((chance.bytes(16), bool(spam), Extract(text)))
    return made


def lessons_of(misfiled, count=2000, **fields):
    chance = np.random.default_rng(7)
    return [
        Lesson(identity, spam and chance.random() >= misfiled, None, 0, **fields)
        for identity, spam, _ in mail(1, count)
    ]


def load(lessons):
    extracts = {identity: extract for identity, _, extract in mail(1, 2000)}
    return [extracts[lesson.identity] for lesson in lessons]


def errors(lessons):
    """On new mail: the ranking error, the ham tagged, and the spam missed."""
    model = fit_all(Recipe(), lessons, load, Background())[0].model()
    scores = np.array([model.points(x) for x in model.assess([extract for *_, extract in mail(2, 2000)]).log_odds])
    ham, spam = scores[::2], scores[1::2]
    return 1 - auc(ham, spam), (ham >= 5).mean(), (spam < 5).mean()


def test_wrong_labels_cost_little_and_both_the_doubting_and_the_weighting_are_needed(monkeypatch):
    ranking, tagged, missed = errors(lessons_of(0.1))
    with monkeypatch.context() as patch:
        patch.setattr(misfiling, "cutoff", lambda *_: np.inf)
        undoubted = errors(lessons_of(0.1))
    monkeypatch.setattr(fit, "needed", lambda _scores, _labels, _spam, full_weights: full_weights)
    unweighted = errors(lessons_of(0.1))

    assert tagged < 0.01
    assert missed < 0.15
    assert undoubted[2] > 2 * missed
    assert unweighted[0] > 2 * ranking


def test_the_second_round_clears_the_spam_that_only_misfiled_spam_spoke_against():
    doubted = doubt.doubted_among(lessons_of(0.3, 2000)[:300], load)
    assert (len(doubted) > 30, sum(lesson.spam for lesson in doubted)) == (True, 0)


def test_deliberate_lessons_are_never_doubted():
    assert doubt.doubted_among(lessons_of(0.1, deliberate=True), load) == []


@pytest.mark.parametrize("limit", [(plain_counts, "MAX_LESSONS", 700), (doubt, "_MAX_SAMPLE_BYTES", 2 << 20)])
def test_a_sample_checks_a_store_that_is_too_large_to_check_itself(monkeypatch, limit):
    truth = {identity: spam for identity, spam, _ in mail(1, 2000)}
    lessons = lessons_of(0.2)
    wrong = {lesson for lesson in lessons if lesson.spam != truth[lesson.identity]}
    monkeypatch.setattr(*limit)

    assert len(wrong.intersection(doubt.doubted_among(lessons, load))) > 0.7 * len(wrong)


def test_labels_that_mean_nothing_are_not_made_to_look_right():
    lessons = [lesson._replace(spam=lesson.identity[9] < 128) for lesson in lessons_of(0, 600)]
    assert doubt.doubted_among(lessons, load) == []


@given(st.integers(0, 19))
def test_a_lessons_score_by_the_others_is_its_score_without_it(index):
    lessons = lessons_of(0, 20)
    found, spam = features.rich(load(lessons)), np.array([lesson.spam for lesson in lessons])
    everyone, others = np.ones(20, bool), np.arange(20) != index
    counts = plain_counts.PlainCounts()
    counts.add(found, spam, everyone)
    left_out = counts.log_odds(found, spam, everyone)[index]

    counts.remove(found, spam, ~others)

    # The class totals keep the lesson's own features, which shifts the score a little.
    assert left_out == pytest.approx(counts.log_odds(found, spam, others)[index], abs=2.5)


def test_weighting_a_class_spares_it():
    def spamminess(**weights):
        model = fit_all(Recipe(**weights), lessons_of(0, 2000)[:600], load, Background())[0].model()
        return model.assess([extract for *_, extract in mail(2, 2000)[:400]]).log_odds - model.facts.tag_point

    assert spamminess(ham_weight=5) == pytest.approx(spamminess(spam_weight=0.2))
    assert spamminess(ham_weight=50)[1::2].mean() < spamminess()[1::2].mean()


@given(st.lists(st.integers(1, 50), max_size=60), st.integers(50, 500))
def test_the_sample_is_even_and_stays_within_its_memory(sizes, room):
    def read(step):
        return SimpleNamespace(number=step[0], features=SimpleNamespace(slots=np.zeros(sizes[step[0]], np.int8)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(doubt, "_MAX_SAMPLE_BYTES", room)
        stride, sample = doubt._even_sample([[number] for number in range(len(sizes))], read)

    assert [step.number for step in sample] == list(range(0, len(sizes), stride))
    assert sum(sizes[::stride]) <= room
