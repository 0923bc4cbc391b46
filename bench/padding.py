"""The catch rate when 200 words of real ham are put visibly before or after each spam's text."""

from random import Random

import numpy as np

from bench import corpora
from bench.peers import Bogofilter
from milter_nb.mail.extract import Reader
from tests.support.mail import message
from tests.support.site import Site


def main(folder):
    chance, read = Random(0), Reader().extract
    for name, mails in corpora.load(folder).items():
        unseen = corpora.sides(mails[1::2])
        pads = [" ".join(words[:200]) for raw in unseen["ham"] if len(words := read(raw).text.decode().split()) >= 200]
        spam = [(read(raw), chance.choice(pads)) for raw in unseen["spam"]]
        with Site() as site, Bogofilter() as peer:
            for spam_filter, cutoff in ((site, 5.0), (peer, Bogofilter.CUTOFF)):
                spam_filter.learn(**corpora.sides(mails[::2]))
                rates = []
                for form in ("{text}", "{pad}\n{text}", "{text}\n{pad}"):
                    padded = [
                        message(form.format(text=e.text.decode(), pad=pad), e.subject.decode(), e.sender.decode())
                        for e, pad in spam
                    ]
                    rates.append(np.mean(np.array(spam_filter.scores(padded)) >= cutoff))
                who = "milter-nb" if spam_filter is site else "bogofilter"
                print(f"{name}, {who}: caught" + " {:.0%} bare, {:.0%} with ham before, {:.0%} after".format(*rates))
