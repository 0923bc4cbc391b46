"""A first import of folders that are not perfectly sorted. Every other message is learned, and the rest are scored."""

from random import Random

from bench import accuracy, corpora
from bench.peers import Bogofilter
from tests.support.site import Site

#: The share of spam that is among the ham, and of ham that is in Junk.
MISFILED = ((0, 0), (0.05, 0), (0.1, 0.01), (0.25, 0.01))
SEEDS = (1, 2, 3)


def trial(make_filter, mails, spam_share, ham_share, seed):
    chance = Random(seed)
    sorted_by_people = [
        mail._replace(spam=mail.spam != (chance.random() < (spam_share if mail.spam else ham_share)))
        for mail in mails[::2]
    ]
    with make_filter() as spam_filter:
        spam_filter.learn(**corpora.sides(sorted_by_people))
        return accuracy.split(spam_filter.scores([mail.raw for mail in mails[1::2]]), mails[1::2])


def main(folder):
    everything = corpora.load(folder)
    for shares in MISFILED:
        print("{:.0%} of spam and {:.0%} of ham misfiled".format(*shares))
        ours, theirs = (
            {name: [trial(make, mails, *shares, seed) for seed in SEEDS] for name, mails in everything.items()}
            for make in (Site, Bogofilter)
        )
        accuracy.compare(ours, theirs)
