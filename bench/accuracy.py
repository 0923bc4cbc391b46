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


def compare(ours, theirs):
    """Each has, by corpus, the scores of one or more runs."""
    ratios = []
    for name in ours:
        mine, other = (geometric_mean(max(0.001, ranking_error(*run)) for run in runs[name]) for runs in (ours, theirs))
        ratios.append(other / mine)
        print(f"  {name}: 1-AUC {mine:.3f}%, bogofilter {other:.3f}%, {ratios[-1]:.1f}x; {errors(*pooled(ours[name]))}")
    all_ours, all_theirs = (pooled(run for runs in each.values() for run in runs) for each in (ours, theirs))
    print(f"  all: {geometric_mean(ratios):.1f}x; {errors(*all_ours)}")
    print(f"  at 10.0: {(all_ours[0] >= 10).sum()} of {len(all_ours[0])} ham, {(all_ours[1] >= 10).mean():.0%} of spam")
    print(f"  bogofilter at its cutoff: {errors(*all_theirs, Bogofilter.CUTOFF)}")


def main(folder):
    ours, theirs = {}, {}
    for name, mails in corpora.load(folder).items():
        with Site() as site, Bogofilter() as peer:
            ours[name], theirs[name] = [replay(site, mails)], [replay(peer, mails)]
    compare(ours, theirs)
