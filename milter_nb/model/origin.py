"""What a message's origin adds to the log-odds of its text.

Origin is nearly independent of the text, so it is counted apart from it, and plainly:

1. Its traits, such as a client without a name, say what they say of this site's own ham and spam.
2. That is the prior for its reputation: the lessons from the same organisation, network, signer and sender.
3. A well-run sender whom nobody has junked gets the benefit of the doubt.

Where the client cannot be seen, origin can only lower a score.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import exp, log, sqrt
from typing import NamedTuple

from milter_nb.mail import families
from milter_nb.mail.families import Clue, OriginFamily, Place
from milter_nb.mail.origin import Client, Finding, Proof, Source
from milter_nb.model.correspondents import Correspondents
from milter_nb.model.recipe import Facts
from milter_nb.model.reputation import NEVER, Seen, key_of

#: Each clue's log-odds.
Weights = dict[Clue, float]
Counts = Callable[[int], Seen]


class Trait(NamedTuple):
    clue: Clue
    #: The share of spam that has it, before a site's own spam says more.
    typical: float
    #: A bad trait never earns credit and a good one never blame, whatever a few lessons say.
    is_bad: bool


def _trait(words: str, typical: float, *, is_bad: bool) -> Trait:
    return Trait(Clue(Place.ORIGIN, words), typical, is_bad)


_OF_CLIENT = {
    Client.NAMELESS: _trait("the client has no name", 0.4, is_bad=True),
    Client.FOREIGN_HELO: _trait("the client's HELO is not its own name", 0.1, is_bad=True),
    Client.WELL_NAMED: _trait("the client's name and HELO agree", 0.5, is_bad=False),
}
_OF_PROOF = {
    Proof.NONE: _trait("its sender was not proven", 0.5, is_bad=True),
    Proof.SIGNED: _trait("another domain than its sender's signed it", 0.1, is_bad=False),
    Proof.ALIGNED: _trait("its sender is proven", 0.4, is_bad=False),
}
_OUR_DOMAIN = _trait("it claims one of our domains without proof", 0.05, is_bad=True)
_NEW_PLACE = _trait("a known sender arrives unproven from somewhere new", 0.05, is_bad=True)
_USERS_NAME = _trait("it has a user's name on an outside address", 0.05, is_bad=True)

_UNSEEN = Clue(Place.ORIGIN, "its client cannot be seen")
_WELL_RUN = Clue(Place.ORIGIN, "a well-run sender whom nobody here has junked")
_NEW_KIND = Clue(Place.PART, "HTML mail of unknown origin, which may be a newsletter")

# Ham is taken to be like spam until this many lessons say otherwise, so a site that sees no names learns no penalty.
_HAM_PRIOR = 4
# Spam keeps changing, so the typical share counts for this many lessons, and always for half.
_SPAM_PRIOR = 200
_MOST_FOR_A_TRAIT, _MOST_FOR_REPUTATION = 5.0, 4.0
_NAMED_HAM_NEEDED = 10  # to show that the mail server looks names up
_KNOWN = 2  # ham lessons make a sender known
_FEW_LESSONS = 50  # added to both classes when they are balanced, so that a first spam does not count for hundreds
# The benefit of the doubt, and the number of senders of good bulk mail that halves it.
_BENEFIT, _HALVED_BY = 6.5, 4
# Where nobody can tell whether it is well run, HTML mail gets this share of that, and always keeps a little.
_UNSEEN_SHARE, _UNSEEN_LEAST = 0.75, 2.75


def keys_of(source: Source) -> list[int]:
    """What one lesson adds to the reputations."""
    keys = [key_of(family.who, value) for family in families.ORIGIN if (value := family.read(source))]
    return [*keys, _anywhere(source), _at_its_network(source)] if source.client is not Client.UNSEEN else keys


def weigh(source: Source, finding: Finding, facts: Facts, counts: Counts, known: Correspondents) -> Weights:
    if not facts.recipe.origin:
        return _new_kind(source, facts)
    if finding.is_blind or source.client is Client.UNSEEN or not facts.traits:
        return _unseen(source, finding.proof, facts, counts)
    seen = {family: seen_with(family, source, counts) for family in families.ORIGIN}
    forgery = _forgery(source, finding.proof, seen[families.SENDER], counts, known)
    weights = {trait.clue: facts.traits[name] for name, trait in _traits(source.client, finding.proof, forgery)}
    weights |= _reputation(sum(weights.values()), seen, finding.proof, facts)
    is_well_run = source.client is Client.WELL_NAMED and finding.proof and forgery in (None, _USERS_NAME)
    if is_well_run and not source.is_freemail and not _is_junked(source, seen):
        weights[_WELL_RUN] = -facts.benefit
    return weights


def reputation_clue(family: OriginFamily, *, spam: bool) -> Clue:
    return Clue(Place.ORIGIN, f"{family.who} has sent {'spam' if spam else 'good mail'} here")


def learn_traits(
    ham: Sequence[Source], spam: Sequence[Source], counts: Counts, known: Correspondents
) -> dict[str, float]:
    """Each trait's log-likelihood ratio. Empty if the ham does not show that clients can be seen here."""
    clients = Counter(source.client for source in ham)
    if clients[Client.WELL_NAMED] < max(_NAMED_HAM_NEEDED, clients[Client.NAMELESS]):
        return {}
    in_ham, in_spam = _tally(ham, without_one_ham(counts), known), _tally(spam, counts, known)
    ratios = {}
    for client in _OF_CLIENT:
        for proof in Proof:
            for forgery in (_OUR_DOMAIN, _NEW_PLACE, _USERS_NAME):
                for name, trait in _traits(client, proof, forgery):
                    among = name.rpartition(": ")[0]
                    ratios[name] = _ratio(trait, (in_ham[name], in_ham[among]), (in_spam[name], in_spam[among]))
    return ratios


def learn_benefit(ham: Sequence[Source]) -> float:
    """Wanted bulk mail reads like spam only until the site has learned some."""
    senders = {source.sender for source in ham if source.is_html and not (source.is_reply or source.is_freemail)}
    return _BENEFIT * _HALVED_BY / (_HALVED_BY + len(senders))


def may_be_abused_service(source: Source, counts: Counts) -> bool:
    """A well-run sender through which spam has come."""
    is_well_run = source.client is Client.WELL_NAMED and source.claim is Proof.ALIGNED
    return is_well_run and seen_with(families.SENDER, source, counts).spam > 0


def is_from_usual_network(source: Source, counts: Counts) -> bool:
    """Whether its sender's mail from this very network has been good more often than not."""
    seen = counts(_at_its_network(source))
    return seen.ham > seen.spam


def without_one_ham(counts: Counts) -> Counts:
    """For a ham lesson's own features: as if it had not been learned."""

    def others(key: int) -> Seen:
        ham, spam = counts(key)
        return Seen(max(0, ham - 1), spam)

    return others


def _unseen(source: Source, proof: Proof, facts: Facts, counts: Counts) -> Weights:
    seen = {family: seen_with(family, source, counts) for family in (families.SIGNER, families.SENDER)}
    weights = {_UNSEEN: -facts.unseen_margin} if facts.unseen_margin else {}
    if _is_junked(source, seen):
        return weights
    return weights | ({_WELL_RUN: -facts.benefit} if proof and not source.is_freemail else _new_kind(source, facts))


def _new_kind(source: Source, facts: Facts) -> Weights:
    is_due = source.is_html and not source.is_freemail and facts.benefit
    return {_NEW_KIND: -max(_UNSEEN_SHARE * facts.benefit, _UNSEEN_LEAST)} if is_due else {}


def seen_with(family: OriginFamily, source: Source, counts: Counts) -> Seen:
    value = family.read(source)
    return counts(key_of(family.who, value)) if value else NEVER


def _anywhere(source: Source) -> int:
    return key_of("its sender, from anywhere", source.sender)


def _at_its_network(source: Source) -> int:
    return key_of("its sender, at one network", f"{source.sender} {source.network}")


def _is_junked(source: Source, seen: Mapping[OriginFamily, Seen]) -> bool:
    """Another domain's signature is that of a mailing service, whose other customers are no matter."""
    own = [seen[families.SENDER], seen[families.SIGNER] if source.claim is Proof.ALIGNED else NEVER]
    return not source.is_freemail and any(each.spam for each in own)


def _forgery(source: Source, proof: Proof, from_here: Seen, counts: Counts, known: Correspondents) -> Trait | None:
    if from_here.ham or not source.sender:
        return None
    if source.is_to_own_domain or (not source.is_freemail and known.is_our_domain(source.domain)):
        return None if proof is Proof.ALIGNED else _OUR_DOMAIN
    is_known = counts(_anywhere(source)).ham >= _KNOWN or known.trust(source.author, proven=True)
    if is_known:
        return None if proof is Proof.ALIGNED else _NEW_PLACE
    return _USERS_NAME if known.is_users_name(source.from_field) else None


def _traits(client: Client, proof: Proof, forgery: Trait | None) -> Iterator[tuple[str, Trait]]:
    """With their names. Proof goes together with the client's setup, so it is counted among clients of one kind."""
    setup, proven = _OF_CLIENT[client], _OF_PROOF[proof]
    yield setup.clue.text, setup
    yield f"{setup.clue.text}: {proven.clue.text}", proven
    if forgery:
        yield forgery.clue.text, forgery


def _tally(sources: Sequence[Source], counts: Counts, known: Correspondents) -> Counter[str]:
    """By the name of a trait, and under "" the total. A lesson's signature is taken at its word."""
    tally: Counter[str] = Counter()
    for source in sources:
        if source.client is not Client.UNSEEN:
            forgery = _forgery(source, source.claim, seen_with(families.SENDER, source, counts), counts, known)
            tally.update(["", *(name for name, _ in _traits(source.client, source.claim, forgery))])
    return tally


def _ratio(trait: Trait, ham: tuple[int, int], spam: tuple[int, int]) -> float:
    """`ham` and `spam` each give the lessons that have the trait, and those that could have."""

    def share(count: int, total: int, prior: int) -> float:
        return (count + prior * trait.typical) / (total + prior)

    ratio = log(share(*spam, max(_SPAM_PRIOR, spam[1])) / share(*ham, _HAM_PRIOR))
    return min(max(ratio, 0.0), _MOST_FOR_A_TRAIT) if trait.is_bad else min(ratio, 0.0)


def _reputation(prior: float, seen: Mapping[OriginFamily, Seen], proof: Proof, facts: Facts) -> Weights:
    """Each family's counts are smoothed towards what the more general ones said, as if that were one lesson."""
    balance = sqrt((facts.ham + _FEW_LESSONS) / (facts.spam + _FEW_LESSONS))
    weights, log_odds = {}, prior
    for family, (ham, spam) in seen.items():
        if not (ham or spam):
            continue
        chance = 1 / (1 + exp(-log_odds))
        updated = log((spam * balance + chance) / (ham / balance + 1 - chance))
        step = min(max(updated, prior - _MOST_FOR_REPUTATION), prior + _MOST_FOR_REPUTATION) - log_odds
        if step > 0 or proof >= family.needs:
            weights[reputation_clue(family, spam=step > 0)] = step
            log_odds += step
    return weights
