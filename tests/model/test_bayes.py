from math import exp
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from milter_nb.demo import sample
from milter_nb.mail import features
from milter_nb.mail.extract import Reader
from milter_nb.model import gaussian
from milter_nb.model.bayes import Counts, evidence, log_priors
from milter_nb.model.fit import Fit
from milter_nb.model.lesson import Lesson
from milter_nb.model.order import in_order
from milter_nb.model.recipe import Facts, Recipe
from tests.support.mail import message, received

read = Reader().extract
HAM = ["Dear Friend Lunch"] * 3 + ["Dear Friend"] * 2 + ["Dear Money", "Dear", "Dear"]
SPAM = ["Dear Friend Money", "Dear Money", "Money", "Money"]


def words(texts):
    return features.plain([read(message(text)) for text in texts])


def joint(counts, texts):
    found = words(texts)
    return evidence(found, counts.log_likelihoods(found.slots)).T + log_priors(counts.messages)


@pytest.mark.parametrize(
    ("text", "alpha", "expected"),
    [
        ("Dear Friend", 0, [0.0923, 0.0136]),
        ("Lunch Money Money Money Money", 0, [1.41e-6, 0]),
        ("Lunch Money Money Money Money", 1, [1.04e-5, 1.29e-3]),
    ],
)
def test_the_worked_example(text, alpha, expected):
    counts = Counts(2, alpha, "<f8")
    counts.add(words(HAM + SPAM), np.array([0] * 8 + [1] * 4), np.ones(12))

    assert list(map(exp, joint(counts, [text])[0])) == pytest.approx(expected, rel=0.005, abs=1e-100)


def test_the_worked_example_through_the_commands(site):
    site.configure(model={"method": "textbook"})
    site.learn(
        ham=[message(text, f"h{n}") for n, text in enumerate(HAM)],
        spam=[message(text, f"s{n}") for n, text in enumerate(SPAM)],
    )
    probe = message("Lunch, Money Money Money Money! Unheard")

    assert site.classify([probe])[0]["log_odds"] == pytest.approx(4.8189, abs=5e-5)
    site.configure(model={"alpha": 0})
    assert -1e4 < site.classify([probe])[0]["log_odds"] < -100


@pytest.mark.parametrize(("classes", "alpha"), [(2, 1.0), (3, 0.1), (7, 2.5)])
def test_multinomial_agrees_with_scikit_learn(classes, alpha):
    chance = Random(classes)
    texts = [" ".join(f"w{int(chance.paretovariate(0.7))}" for _ in range(chance.randrange(80))) for _ in range(100)]
    labels, weights = np.arange(60) % classes, np.array([chance.uniform(0.5, 3) for _ in range(60)])
    vectorizer, counts = CountVectorizer(), Counts(classes, alpha, "<f8")
    reference = MultinomialNB(alpha=alpha).fit(vectorizer.fit_transform(texts[:60]), labels, weights)

    counts.add(words(texts[:60]), labels, weights)

    expected = reference.predict_joint_log_proba(vectorizer.transform(texts[60:]))
    np.testing.assert_allclose(joint(counts, texts[60:]), expected, rtol=0, atol=1e-9)


def test_gaussian_agrees_with_scikit_learn():
    values = gaussian.measures([read(make(n)) for n in range(40) for make in (sample.ham, sample.spam)])
    labels = np.arange(80) % 2
    reference = GaussianNB(var_smoothing=gaussian.SMOOTHING).fit(values[:60], labels[:60])

    ours = gaussian.log_densities(gaussian.fit(values[:60], labels[:60], 2), values[60:]) + np.log(0.5)

    np.testing.assert_allclose(ours, reference.predict_joint_log_proba(values[60:]), rtol=0, atol=1e-9)


@given(st.lists(st.tuples(st.text(max_size=40), st.booleans()), min_size=1, max_size=8))
def test_taking_lessons_back_leaves_no_trace(mail):
    fit = Fit(Facts(Recipe(spam_weight=1.7)))
    fit.teach(fit.unreviewed([Lesson(b"", False, None, 0)], [read(sample.ham(0))]))
    table, extracts = fit.tables[0], [read(received(message(text), "192.0.2.7")) for text, _ in mail]
    found = features.rich(extracts)
    slots = found.slots
    before = table.log_ratios(slots).tolist(), table.vocabulary, fit.summary()

    lessons = [Lesson(b"", spam, None, 0) for _, spam in mail]
    fit.take_back(fit.teach(fit.unreviewed(lessons, extracts)), extracts)

    assert (table.log_ratios(slots).tolist(), table.vocabulary, fit.summary()) == before
    assert fit.reputation.arrays()[1].sum() == 1  # the first lesson's sender


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 3)), max_size=60), st.randoms())
def test_the_order_of_learning_depends_on_the_lessons_alone(rows, chance):
    lessons = [Lesson(Random(n).randbytes(16), spam, None, date) for n, (spam, date) in enumerate(rows)]
    ordered = in_order(lessons)

    assert in_order(chance.sample(lessons, len(lessons))) == ordered
    assert abs(sum(x.spam for x in ordered[: len(rows) // 2]) - sum(x.spam for x in lessons) / 2) <= 1.5
