"""What the optional parts of the model do: the Gaussian part, class weights, categories and personal models."""

import re
from collections import Counter
from random import Random
from statistics import geometric_mean

from bench import corpora
from bench.accuracy import errors, pooled, ranking_error, replay, split
from tests.support.site import Site

STEPS = 10


def list_of(mail):
    found = re.search(rb"(?mi)^List-Id:.*<([a-z]+)", mail.raw.partition(b"\n\n")[0])
    return found[1].decode() if found and not mail.spam else None


def variants(everything):
    for model in ({}, {"gaussian_weight": 0.1}, {"gaussian_weight": 0.3}, {"method": "textbook"}):
        results = []
        for mails in everything.values():
            with Site(model=model) as site:
                results.append(replay(site, mails, 250))
        mean = geometric_mean(max(0.001, ranking_error(*result)) for result in results)
        print(f"{model or 'defaults'}: 1-AUC {mean:.4f}% (geometric mean); {errors(*pooled(results))}")


def categories(mails):
    names = [name for name, _ in Counter(filter(None, map(list_of, mails))).most_common(5)]
    with Site(categories={name: {"counts_as": "ham"} for name in names}) as site:
        site.learn(**corpora.sides([mail for mail in mails if list_of(mail) not in names]))
        for name in names:
            # Without the list's own headers, or there would be nothing to work out.
            bare = [
                re.sub(rb"(?mi)^(List-|Sender|Reply-To|To|Cc).*\n([ \t].*\n)*", b"", m.raw)
                for m in mails
                if list_of(m) == name
            ]
            site.run("learn", "--category", f"{name}={site.folder(bare)}")
        figures = site.json("evaluate", "--folds", 5, "--class-weight", "ham=5")
    print(f"categories {', '.join(names)}, ham and spam: {figures['without']['categories']['accuracy']:.1%} right")
    print(
        f"log-loss with ham weighted 5: {figures['log_loss']:.4f} trained so, {figures['without']['log_loss']:.4f} not"
    )


def personal(title, users):
    """Each user's mail is replayed a tenth at a time, after a fifth to start from."""
    results = {"the site's model": [], "personal models": []}
    with Site(personal={"enabled": True}) as site:
        for step in range(STEPS):
            shares = {name: m[len(m) * step // STEPS : len(m) * (step + 1) // STEPS] for name, m in users.items()}
            for name, share in shares.items() if step >= 2 else ():
                for scores, argv in zip(results.values(), ([], ["--recipient", name]), strict=True):
                    scores.append(split(site.scores([mail.raw for mail in share], *argv), share))
            for name, share in shares.items():
                site.learn("--account", name, **corpora.sides(share))
    for kind, scores in results.items():
        print(f"{title}, {kind}: 1-AUC {ranking_error(*pooled(scores)):.4f}%; {errors(*pooled(scores))}")


def main(folder):
    everything, mails = corpora.load(folder), corpora.heaviest(folder)
    variants(everything)
    if others := {name: own for name, own in everything.items() if own != mails}:
        personal(f"{', '.join(others)} as users", others)
    if lists := Counter(filter(None, map(list_of, mails))).most_common(2):
        categories(mails)
        chance, users = Random(0), {"ada": [], "bob": []}
        for mail in mails:
            name = chance.choice(list(users))
            users[name].append(mail._replace(spam=True) if name == "bob" and list_of(mail) == lists[-1][0] else mail)
        personal(f"two users who disagree about the {lists[-1][0]} list", users)
