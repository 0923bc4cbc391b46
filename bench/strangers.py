"""Real notices and offers from senders never seen, on a site that has learned little or no commercial ham.

It needs a corpus labelled `spam`, `talk`, and `fold0`, `fold1` and so on for commercial ham by sender.
"""

from collections import defaultdict

from bench import accuracy
from tests.support.site import Site

LEARNED_SPAM = 1000


def main(folder):
    groups = defaultdict(list)
    for label, path in map(str.split, (folder / "strangers/index").read_text().splitlines()):
        groups[label].append((folder / "strangers" / path).read_bytes())
    spam, talk = groups.pop("spam"), groups.pop("talk")
    for name, trials in (("bare", [list(groups)]), ("mixed", [[fold] for fold in groups])):
        results = []
        for unseen in trials:
            with Site() as site:
                site.learn(
                    spam=spam[:LEARNED_SPAM], ham=talk + [raw for f in groups if f not in unseen for raw in groups[f]]
                )
                results.append(
                    (site.scores([raw for f in unseen for raw in groups[f]]), site.scores(spam[LEARNED_SPAM:]))
                )
        ham, bad = accuracy.pooled(results)
        print(f"{name} site, {len(ham)} commercial ham: {accuracy.errors(ham, bad)}; {(ham >= 10).sum()} ham at 10.0")
