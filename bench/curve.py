"""What 5.0 means with few lessons or many, and with 10% or 90% spam."""

from random import Random

from bench import corpora
from bench.accuracy import errors, pooled, split
from tests.support.site import Site

MIXES = [
    (25, 0),
    (100, 0),
    (900, 0),
    (25, 25),
    (100, 100),
    (300, 300),
    (900, 900),
    (25, 225),
    (225, 25),
    (100, 900),
    (900, 100),
]
DRAWS, TESTED = 6, 700


def draw(mails, ham, spam, chance):
    """Learn from shortly before a random moment, and score what comes after it."""
    cut = chance.randrange(int(0.45 * len(mails)), int(0.8 * len(mails)))
    past, wanted, later = corpora.sides(mails[:cut]), {"ham": ham, "spam": spam}, mails[cut : cut + TESTED]
    if any(len(past[side]) < count for side, count in wanted.items()):
        return None
    with Site() as site:
        site.learn(**{side: chance.sample(past[side][-max(300, 3 * n) :], n) for side, n in wanted.items()})
        return split(site.scores([mail.raw for mail in later]), later)


def main(folder):
    everything = corpora.load(folder)
    for ham, spam in MIXES:
        results = [draw(mails, ham, spam, Random(seed)) for mails in everything.values() for seed in range(DRAWS)]
        scores = pooled(filter(None, results))
        print(f"{ham} ham + {spam} spam: {errors(*scores)}; {(scores[0] >= 10).mean():.3%} of ham at 10.0")
