"""A full store of the longest texts, made of real words in random order, which compress worse than real text."""

import os
import re

import numpy as np

from bench import clocks, corpora
from milter_nb.mail.extract import Reader
from tests.support.site import Site

LESSONS, WORDS, AT_ONCE = 100_000, 11_000, 10_000


def texts(words, count, chance):
    for _ in range(count):
        yield b"Subject: Digest\n\n" + b" ".join(chance.choice(words, WORDS).tolist())


def main(folder):
    chance, reader = np.random.default_rng(0), Reader()
    words = {
        side: np.array(re.findall(rb"\w+", b" ".join(reader.extract(raw).text for raw in raws)), object)
        for side, raws in corpora.sides(corpora.heaviest(folder)).items()
    }
    with Site() as site:
        for turn in range(LESSONS // AT_ONCE):
            side, mbox = ("spam", "ham")[turn % 2], site.dir / "mbox"
            with mbox.open("wb") as stream:
                stream.writelines(b"From -\n%s\n\n" % raw for raw in texts(words[side], AT_ONCE, chance))
            site.execute("learn", f"--{side}", mbox, check=True)
        site.configure(model={"alpha": 0.06})  # which has it compile afresh
        seconds, peak = clocks.seconds_and_memory(site, "learn")
        size = os.path.getsize(site.state / "store/lessons.db") / 2**20
        print(
            f"{LESSONS:,} texts of 64 KB: the store takes {size:.0f} MB, and compiles in {seconds:.0f} s and {peak:.0f} MB"
        )
