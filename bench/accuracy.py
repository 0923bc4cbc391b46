"""Replay each corpus in arrival order, beside bogofilter: score a batch, then learn it."""

from statistics import geometric_mean

import numpy as np

from bench import corpora
from bench.peers import Bogofilter
from milter_nb.evaluation.statistics import auc
from tests.support.site import Site

WARM_UP, BATCH = 1000, 100


def replay(spam_filter, mails, batch=BATCH):
    """The scores of the ham, and of the spam."""
    spam_filter.learn(**corpora.sides(mails[:WARM_UP]))
    scores = []
    for start in range(WARM_UP, len(mails), batch):
        scores += spam_filter.scores([mail.raw for mail in mails[start : start + batch]])
        spam_filter.learn(**corpora.sides(mails[start : start + batch]))
    return split(scores, mails[WARM_UP:])


def split(scores, mails):
    spam = np.array([mail.spam for mail in mails])
    return np.array(scores)[~spam], np.array(scores)[spam]


def pooled(results):
    return [np.concatenate(side) for side in zip(*results, strict=True)]


def ranking_error(ham, spam):
    return 100 * (1 - auc(ham, spam))


def errors(ham, spam, threshold=5.0):
    tagged, missed = ham >= threshold, spam < threshold
    return f"{tagged.mean():.2%} of ham tagged ({tagged.sum()}), {missed.mean():.1%} of spam missed"


def main(folder):
    ours, theirs, ratios = [], [], []
    for name, mails in corpora.load(folder).items():
        with Site() as site, Bogofilter() as peer:
            ours.append(replay(site, mails))
            theirs.append(replay(peer, mails))
        mine, other = ranking_error(*ours[-1]), ranking_error(*theirs[-1])
        ratios.append(other / max(mine, 0.001))
        print(f"{name}: 1-AUC {mine:.4f}%, bogofilter {other:.4f}%, {ratios[-1]:.1f}x; at 5.0 {errors(*ours[-1])}")
    print(f"geometric mean {geometric_mean(ratios):.1f}x, over {len(pooled(ours)[0])} ham")
    for threshold in (5.0, 10.0):
        print(f"at {threshold}: {errors(*pooled(ours), threshold)}")
    print(f"bogofilter at its cutoff: {errors(*pooled(theirs), Bogofilter.CUTOFF)}")
