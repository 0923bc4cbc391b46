"""The numbers in docs/origin.md, and those under "Safe to lose" in docs/model.md."""

import numpy as np
import pytest

from milter_nb.mail.extract import Extract
from milter_nb.mail.origin import Finding, Origin, Proof, source_of
from milter_nb.model import certainty, origin
from milter_nb.model.correspondents import Correspondents
from milter_nb.model.lesson import Lesson
from milter_nb.model.recipe import Facts, Recipe
from milter_nb.model.reputation import NEVER, Seen


def source(domain="shop.example", *, client="192.0.2.1", named=True, signed=True, html=False):
    name = f"mail.{domain}" * named
    return source_of(Origin(client, name, name, "", f"a@{domain}", domain * signed), b"", is_html=html, is_reply=False)


def traits(ham, spam=()):
    return origin.learn_traits(ham, spam, lambda _: NEVER, Correspondents())


def weights(message, seen=NEVER, proof=Proof.NONE, **facts):
    found = origin.weigh(message, Finding(proof), Facts(Recipe(), **facts), lambda _: seen, Correspondents())
    return {clue.text: weight for clue, weight in found.items()}


GOOD, NAMELESS = source(), source(named=False, signed=False)


@pytest.mark.parametrize(("named", "nameless", "expected"), [(9, 0, False), (10, 10, True), (10, 11, False)])
def test_clients_count_once_ten_good_ones_and_at_least_half_have_a_name(named, nameless, expected):
    assert bool(traits([GOOD] * named + [NAMELESS] * nameless)) == expected


def test_a_trait_weighs_five_at_most_and_never_for_the_wrong_side():
    assert traits([GOOD] * 5000, [NAMELESS] * 500)["the client has no name"] == 5
    upside_down = traits([GOOD, NAMELESS] * 50, [GOOD] * 500)
    assert (upside_down["the client has no name"], upside_down["the client's name and HELO agree"]) == (0, 0)


@pytest.mark.parametrize(("seen", "expected"), [(Seen(900, 0), -4), (Seen(0, 900), 4)])
def test_reputation_weighs_four_in_all(seen, expected):
    found = weights(GOOD, seen, Proof.ALIGNED, traits=traits([GOOD] * 10))
    assert sum(weight for text, weight in found.items() if "has sent" in text) == pytest.approx(expected)


def test_the_benefit_of_the_doubt_halves_with_four_senders_of_bulk_mail():
    bulk = [source(f"shop{number % 4}.example", html=True) for number in range(20)]
    assert (origin.learn_benefit([GOOD]), origin.learn_benefit(bulk)) == (6.5, 3.25)


@pytest.mark.parametrize(
    ("html", "proof", "seen", "benefit", "expected"),
    [
        (False, Proof.NONE, NEVER, 6, -2),
        (False, Proof.ALIGNED, NEVER, 6, -8),
        (True, Proof.NONE, NEVER, 6, -6.5),
        (True, Proof.NONE, NEVER, 1, -4.75),
        (True, Proof.ALIGNED, Seen(0, 1), 6, -2),
    ],
)
def test_a_client_that_cannot_be_seen_only_gains(html, proof, seen, benefit, expected):
    found = weights(source(client="10.0.0.1", html=html), seen, proof, benefit=benefit, unseen_margin=2)
    assert sum(found.values()) == expected


@pytest.mark.parametrize(("places", "expected"), [(4, False), (9, True)])
def test_a_feature_is_established_by_spam_from_five_places(places, expected):
    witnesses, slots = certainty.Witnesses(), np.array([7])
    for number in range(40):
        witnesses.add(Lesson(bytes([number]), True, None, 0, "ada"), source(f"junk{number % places}.example"), slots)
    assert certainty.are_established(witnesses.established(), slots)[0] == expected


@pytest.mark.parametrize(("text", "expected"), [("ż" * 9, False), ("ż" * 11, True), ("é’" * 50, False)])
def test_letters_are_strange_from_one_in_a_hundred(text, expected):
    assert certainty.is_in_strange_letters(Extract(text.encode().ljust(1000, b"a")), ["é"]) == expected
