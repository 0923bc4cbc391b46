from html.parser import HTMLParser
from random import Random

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import log_loss, roc_auc_score

from milter_nb.config.settings import Limits
from milter_nb.demo import sample
from milter_nb.evaluation import statistics, tuning
from tests.support.mail import message, newsletter

SCORES = st.lists(st.integers(-8, 8), min_size=1, max_size=30).map(lambda values: np.array(values, float))


@given(SCORES, SCORES)
def test_auc_and_log_loss_agree_with_scikit_learn(ham, spam):
    truth, scores = [0] * len(ham) + [1] * len(spam), np.concatenate((ham, spam))
    expected = log_loss(truth, 1 / (1 + np.exp(-scores)), sample_weight=[1 if y else 4 for y in truth])

    assert statistics.auc(ham, spam) == pytest.approx(roc_auc_score(truth, scores))
    assert statistics.log_loss(ham, spam, ham_weight=4) == pytest.approx(expected)


@pytest.mark.parametrize(("errors", "trials"), [(0, 300), (1, 1), (7, 4000), (50, 100), (99, 100)])
def test_intervals_agree_with_scipy(errors, trials):
    assert statistics.interval(errors, trials) == pytest.approx(binomtest(errors, trials).proportion_ci(), abs=1e-8)


def test_a_lowered_threshold_spends_half_its_budget_at_most_on_new_mail_nineteen_times_in_twenty():
    chance = np.random.default_rng(1)
    future = chance.normal(-5, 3, 200_000)
    lost = np.array(
        [(future >= tuning.propose(chance.normal(-5, 3, 2000), 0.01, Limits(9)).tag).mean() for _ in range(100)]
    )

    assert (lost > 0.005).sum() <= 8
    assert lost.mean() > 0.0015


def test_rejecting_is_proposed_only_with_enough_ham_and_above_all_of_it():
    ham = np.linspace(-20, 9, 3000)
    assert tuning.propose(ham[:2000], 0.01, Limits()).reject is None
    assert tuning.propose(ham, 0.01, Limits()).reject > 10


@pytest.mark.parametrize("argv", [[], ["--folds", 3]])
def test_evaluating_leaves_the_live_model_alone(new_site, argv):
    site = new_site().train_on_sample(100)
    before = site.model.stat().st_mtime_ns

    figures = site.json("evaluate", *argv)

    assert figures["auc"] == 1
    assert figures["thresholds"]["tag"]["ham_lost"]["count"] == 0
    assert "95%" in site.run("evaluate", *argv)
    assert site.model.stat().st_mtime_ns == before


@pytest.mark.parametrize("argv", [[], ["--folds", 5]])
def test_random_labels_cannot_be_predicted_even_when_every_message_has_copies(site, argv):
    def noise(seed):
        return [message(Random(seed + n // 3).randbytes(120).hex(" ", 3), f"Copy {n}") for n in range(450)]

    figures = site.json("evaluate", "--spam", site.folder(noise(0)), "--ham", site.folder(noise(1000)), *argv)

    assert figures["copies_left_out"] == 600
    assert 0.35 < figures["auc"] < 0.65
    assert not site.state.exists()


def test_a_weighting_is_shown_beside_the_model_without_it(trained):
    figures = trained.json("evaluate", "--folds", 3, "--class-weight", "ham=8")
    assert figures["class_weights"] == {"ham": 8, "spam": 1}
    assert figures["log_loss"] != figures["without"]["log_loss"]


def test_categories_and_recipients_are_measured(site):
    site.configure(categories={"gazette": {"counts_as": "ham"}}, personal={"enabled": True})
    site.train_on_sample().run("learn", "--category", f"gazette={site.folder(map(newsletter, range(30)))}")
    site.learn("--account", "ada", spam=map(newsletter, range(20)), ham=map(sample.ham, range(20)))

    assert site.json("evaluate", "--folds", 4)["categories"]["accuracy"] > 0.85
    figures = site.json("evaluate", "--folds", 4, "--recipient", "Ada@example.org")
    assert (figures["scored"], figures["auc"]) == ({"spam": 20, "ham": 20}, 1)


@pytest.mark.parametrize("command", ["evaluate", "tune"])
def test_one_class_alone_gets_a_clear_message(site, command):
    site.learn(ham=map(sample.ham, range(50)))
    assert "0 spam and 50 ham, copies aside; learn at least 35 of each" in site.attempt(command).err


def test_the_report_is_private_and_mail_stays_text_in_it(site):
    class Page(HTMLParser):
        tags, text = (), ""

        def handle_starttag(self, tag, attrs):
            self.tags += (tag,)

        def handle_data(self, data):
            self.text += data

    trap = "<script>alert(1)</script><img src=x>"
    site.train_on_sample().learn(ham=[message(sample.spam(777).decode(), trap, trap)])
    site.run("evaluate", "--folds", 3, "--html", site.dir / "report.html")
    page = Page()
    page.feed((site.dir / "report.html").read_text())

    assert page.text.count(trap) == 2
    assert page.tags.count("svg") == 3
    assert not {"script", "img", "link"} & set(page.tags)
    assert (site.dir / "report.html").stat().st_mode & 0o777 == 0o600


def test_tune_says_when_the_data_is_too_thin_and_writes_nothing(site):
    site.train_on_sample(100)
    before = site.config.read_bytes()

    status, out, _ = site.attempt("tune", "--max-ham-lost", "0.1%", "--write")

    assert (status, site.config.read_bytes()) == (1, before)
    assert "needs 2995 ham" in out
    assert yaml.safe_load(out) == {"thresholds": {"tag": 5.0}}


def test_tune_writes_its_proposal_and_never_turns_rejecting_on(site):
    site.train_on_sample(100)

    proposed = site.json("tune", "--max-ham-lost", "5%", "--write")

    assert proposed["enough_data"]
    assert site.settings.thresholds.site == Limits(proposed["thresholds"]["tag"])
    assert "percent sign" in site.attempt("tune", "--max-ham-lost", "0.1").err


def test_a_calm_past_does_not_make_up_for_a_worse_present():
    calm, worse = np.linspace(-100, -50, 5000), np.linspace(-96, 4, 5000)

    tag = tuning.propose(np.concatenate((calm, worse)), 0.01, Limits(5.0)).tag

    assert 0.004 < (worse >= tag).mean() <= 0.005


@given(st.integers(0, 1000), st.integers(1, 4000), st.integers(0, 30), st.floats(0, 12))
def test_a_threshold_rises_only_as_far_as_an_overrun_compels_and_never_with_the_budget(seed, count, outliers, tag):
    chance = np.random.default_rng(seed)
    ham = chance.permutation(np.concatenate((chance.normal(-5, 4, count), chance.uniform(5, 25, outliers))))
    budgets = (0.001, 0.002, 0.005, 0.01, 0.05)

    proposed = [tuning.propose(ham, budget, Limits(tag)).tag for budget in budgets]

    assert proposed == sorted(proposed, reverse=True)
    for budget, threshold in zip(budgets, proposed, strict=True):
        assert (ham >= threshold).mean() <= budget
        assert threshold <= tag or (ham >= max(tag, threshold - 0.11)).mean() > budget


@pytest.mark.parametrize("command", ["evaluate", "tune"])
def test_what_is_given_and_is_no_mail_is_counted(site, command):
    spam, ham = site.folder([*map(sample.spam, range(60)), b"%PDF-1.7"]), site.folder(map(sample.ham, range(60)))

    status, _, err = site.attempt(command, "--spam", spam, "--ham", ham)

    assert (status, "skipped 1 not mail" in err) == (0, True)
