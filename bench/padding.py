"""The catch rate when real ham is put around each spam's text, and what searching for that costs long good mail."""

import textwrap
from collections import defaultdict
from random import Random

import numpy as np

from bench import corpora
from bench.peers import Bogofilter
from milter_nb.mail.extract import Reader
from tests.support.mail import message
from tests.support.site import Site

PLACES = {"before": "{pad}\n{text}", "after": "{text}\n{pad}", "on both sides": "{pad}\n{text}\n{other}"}
DRAWN = 500


def trials(mails):
    """By name, messages made from the mail that is not learned."""
    chance, read = Random(0), Reader().extract
    ham, spam = (chance.sample([read(m.raw) for m in mails[1::2] if m.spam == side], DRAWN) for side in (False, True))

    def pad(count):
        words = []
        while len(words) < count:
            words += chance.choice(ham).text.decode().split()
        return " ".join(words[:count])

    def with_text(extract, text):
        return message(text, extract.subject.decode(), extract.sender.decode())

    yield "spam, bare", [with_text(each, each.text.decode()) for each in spam]
    for count in (200, 1600):
        for place, form in PLACES.items():
            texts = [form.format(text=each.text.decode(), pad=pad(count), other=pad(count)) for each in spam]
            yield f"spam, {count} words {place}", list(map(with_text, spam, texts))
    yield "ham, bare", [with_text(each, each.text.decode()) for each in ham]
    yield "ham, a digest of 4,000 words", [with_text(each, pad(4000)) for each in ham]
    quotes = [textwrap.indent(textwrap.fill(each.text.decode()[:1500]), "> ") for each in spam]
    yield (
        "ham, a long thread that quotes a spam",
        [with_text(each, f"{pad(600)}\n{quote}") for each, quote in zip(ham, quotes, strict=True)],
    )


def main(folder):
    rates = defaultdict(lambda: ([], []))
    for mails in corpora.load(folder).values():
        with Site() as site, Bogofilter() as peer:
            site.learn(**corpora.sides(mails[::2]))
            peer.learn(**corpora.sides(mails[::2]))
            for name, messages in trials(mails):
                rates[name][0].append(np.mean(np.array(site.scores(messages)) >= 5))
                rates[name][1].append(np.mean(np.array(peer.scores(messages)) >= Bogofilter.CUTOFF))
    for name, (ours, theirs) in rates.items():
        print(
            f"{name}: {np.mean(ours):.1%} tagged ({', '.join(f'{rate:.0%}' for rate in ours)}); bogofilter {np.mean(theirs):.1%}"
        )
