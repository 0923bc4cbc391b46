"""The numbers under "Points" in docs/model.md."""

import re
from math import log
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.model import scale
from milter_nb.model.recipe import Facts, Recipe


@given(st.lists(st.floats(-40, 40), min_size=1, max_size=50), st.floats(0, 5))
def test_the_point_is_within_its_bounds_and_never_falls_as_the_ham_looks_worse(ham, rise):
    point, later = (scale.tag_point(np.array(ham) + shift, scale.LOWEST) for shift in (0, rise))

    assert 1 <= point <= later + 1e-9 <= 9 + 1e-9


def test_three_in_a_thousand_of_the_ham_reach_the_point():
    ham = np.concatenate((np.full(1000, 30.0), np.linspace(-12, 6, 3000)))

    assert (ham[1000:] >= scale.tag_point(ham, scale.LOWEST)).sum() == 9


def test_few_ham_place_the_point_above_the_worst_of_them():
    few, many = (scale.tag_point(np.full(count, 1.0), scale.LOWEST) for count in (25, 500))

    assert (few > 5, many) == (True, 1)


@pytest.mark.parametrize("count", [1, 30, 300])
def test_two_is_added_for_each_factor_of_e_by_which_the_ham_fall_short(count):
    assert scale.tag_point(np.full(count, -4.0), -99) == pytest.approx(-4 + 2 * log(1000 / 3 / (count - count // 4)))


def test_the_bounds_are_one_or_more_without_origin_and_nine():
    calm, wild = np.full(1000, -20.0), np.full(1000, 20.0)
    assert [scale.tag_point(calm, lowest) for lowest in (scale.LOWEST, scale.LOWEST_IF_UNSEEN)] == [1, 2.9]
    assert [scale.tag_point(ham, scale.LOWEST) for ham in (wild, wild[:0])] == [9, 9]


def test_the_manual_has_the_same_scale():
    page = (Path(__file__).parents[2] / "docs/model.md").read_text()
    rows = re.findall(r"(?m)^\| (?:Log-odds beyond that point|Score) \|(.*)\|$", page)
    beyond, scores = (np.array(row.split("|"), float) for row in rows)
    between = np.linspace(beyond[0], beyond[-1], 109)

    assert list(map(scale.points, between)) == pytest.approx(np.interp(between, beyond, scores))
    assert [scale.points(-21), scale.points(18)] == pytest.approx([-10, 20])


@pytest.mark.parametrize(
    ("tag_point", "passages", "expected"),
    [
        (3, [], 6.8),
        (8, [], 9),
        (3, [30, None], 6.8),
        (3, [12, None, 30, 11], 12),
        (3, [12, 30, 11, 10, *[None] * 996], 11),
    ],
)
def test_a_passage_must_clear_the_whole_and_nearly_all_good_mail(tag_point, passages, expected):
    assert scale.passage_point(tag_point, passages) == expected


def test_a_passage_at_its_own_point_puts_its_message_at_the_point_for_text():
    facts = Facts(Recipe(), tag_point=1, unseen_margin=2, passage_point=7)
    assert [scale.passage_as_whole(facts, log_odds) for log_odds in (7, 8)] == [3, 4]
