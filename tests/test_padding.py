from random import Random

import pytest

from milter_nb.demo import sample
from milter_nb.mail.content import ENDING_BYTES, TEXT_BYTES
from milter_nb.mail.extract import Reader
from tests.support.mail import html, message, text_of
from tests.support.site import Site

PITCH = text_of(sample.spam(1)) + text_of(sample.spam(2))
KILOBYTES = {"before": (3, 0), "after": (0, 3), "on both sides": (50, 50), "far beyond the limit": (3000, 0)}


def padding(kilobytes):
    return "".join(text_of(sample.ham(number % 300)) for number in range(5 * kilobytes))


@pytest.fixture(scope="module")
def grown():
    with Site() as site:
        yield site.train_on_sample(300)


@pytest.mark.parametrize("where", KILOBYTES)
def test_padding_hides_no_spam_but_cannot_have_mail_discarded(grown, where):
    before, after = map(padding, KILOBYTES[where])
    assert 5 <= grown.scores([message(before + PITCH + after)])[0] < 10


def test_padding_is_no_better_for_being_hidden(grown):
    styles = ["display:none", "clip-path:circle(0)", "transform:scale(0)"]
    padded = [message(html(f"<p>{PITCH}</p><div style='{style}'>{padding(9)}</div>")) for style in styles]
    assert {row["verdict"] for row in grown.classify(padded)} == {"spam"}


@pytest.mark.parametrize("line_end", ["\n> ", " "], ids=["wrapped", "unwrapped"])
def test_a_long_thread_that_quotes_a_spam_is_good_mail(grown, line_end):
    quoted = "> " + line_end.join(PITCH.splitlines())
    assert grown.verdict(message(f"{padding(3)}{quoted}\n{padding(3)}")) == "ham"


def test_an_explanation_shows_the_passage_and_where_the_points_come_from(grown):
    raw = message(padding(3) + PITCH, "Claim your bonus", "winner7@win.example.com")

    found = grown.explain(raw)

    assert "".join(found["passage"].split())[40:140] in "".join(PITCH.lower().split())
    assert sum(part["weight"] for part in found["parts"]) == pytest.approx(found["score"], abs=1e-3)
    assert all(found["totals"][place] > 0 for place in ("subject", "sender", "text"))
    assert "This passage decided the score" in grown.run("explain", grown.folder([raw]))
    assert grown.explain(sample.ham(1))["passage"] is None


def test_a_lesson_from_a_padded_spam_keeps_the_spam(site):
    pitch = " ".join(f"zq{Random(number).getrandbits(20)}" for number in range(60))
    site.train_on_sample(300).teach(spam=message(padding(20) + pitch + " " + padding(20)))

    assert site.verdict(message(padding(2) + pitch)) == "spam"


def test_an_extract_is_bounded():
    text = Reader().extract(message("word " * 2_000_000 + "the end")).text
    assert (len(text) <= TEXT_BYTES + ENDING_BYTES + 1, text.endswith(b"the end")) == (True, True)
