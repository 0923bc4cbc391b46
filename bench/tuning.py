"""Whether the threshold that `tune` chooses on the start of a corpus keeps its budget on the rest."""

from statistics import mean

from bench import corpora
from bench.accuracy import split
from tests.support.site import Site

LEARNED_SHARES, BUDGETS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8), (0.01, 0.005, 0.002)


def trials(mails, share):
    """For each budget that there is enough ham for: the budget, the ham lost, and the spam missed."""
    first, rest = mails[: int(share * len(mails))], mails[int(share * len(mails)) :]
    with Site() as site:
        site.learn(**corpora.sides(first))
        ham, spam = split(site.scores([mail.raw for mail in rest]), rest)
        for budget in BUDGETS:
            tuned = site.json("tune", "--max-ham-lost", f"{budget:.1%}")
            if tuned["enough_data"]:
                yield budget, (ham >= tuned["thresholds"]["tag"]).mean(), (spam < tuned["thresholds"]["tag"]).mean()


def main(folder):
    found = [row for mails in corpora.load(folder).values() for share in LEARNED_SHARES for row in trials(mails, share)]
    for budget in BUDGETS:
        if rows := [(lost, missed) for own, lost, missed in found if own == budget]:
            lost, missed = zip(*rows, strict=True)
            print(f"{budget:.1%}: {sum(each > budget for each in lost)} of {len(lost)} trials over it")
            print(f"  ham lost {mean(lost):.2%}, at most {max(lost):.2%}; spam missed {mean(missed):.1%}")
