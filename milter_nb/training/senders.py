"""What all the votes on one sender's mail say about each of them. Nothing here does I/O."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from milter_nb.store.votes import Vote
from milter_nb.training.labels import BY_A_FILTER, WITHDRAWING, Act, worth

# Someone who keeps this many of a sender's messages wants them. The newest few are enough to defend the sender.
_KEEPS, _DEFENDED = 2, 5
# Some people keep whatever spam we miss, but that seldom comes so often from one sender.
_KEEPS_AS_USUAL = 3


def confirmed(kept: Sequence[Vote], on_sender: Sequence[Vote]) -> list[Vote]:
    """New votes, now that one sender's `kept` mail is weeks old. `on_sender` has all the users' votes on their mail."""
    in_ham = Counter(vote.account for vote in on_sender if not vote.spam and vote.act not in WITHDRAWING)
    is_usual = in_ham.total() > sum(vote.spam for vote in on_sender)
    keepers = {account for account, count in in_ham.items() if is_usual and count >= _KEEPS_AS_USUAL}
    earlier = [vote for vote in on_sender if vote.act == Act.KEPT_FOR_WEEKS and vote.account in keepers]
    return [
        vote._replace(act=Act.KEPT_AS_USUAL if vote.account in keepers else Act.KEPT_FOR_WEEKS)
        for vote in (*kept, *earlier)
    ]


class Defence(NamedTuple):
    #: The ham that is to have the last word on the sender.
    defended: list[bytes]
    #: Votes that mean something else in the light of the dispute.
    revised: list[Vote]


def defend(votes: Sequence[Vote]) -> Defence:
    """From the users' votes on one sender's mail: whoever wants that mail must go on getting it."""
    by_account: dict[str, list[Vote]] = defaultdict(list)
    for vote in sorted(votes, key=lambda vote: (vote.acted_at, vote.identity)):
        if vote.act not in WITHDRAWING:
            by_account[vote.account].append(vote)
    wanted, junkers = [], {vote.account for vote in votes if vote.spam}
    for account, own in by_account.items():
        junked_at = max((vote.acted_at for vote in own if vote.spam and worth(vote).active), default=0.0)
        ham = [vote for vote in own if not vote.spam and vote.acted_at > junked_at]
        if len(ham) >= _KEEPS and junkers - {account}:
            wanted += ham
        elif junkers:
            wanted += [vote for vote in ham if worth(vote).correction]
        if junkers:  # such as the enquiries from a form through which spam comes too
            answered = [vote for vote in own if vote.act == Act.ANSWERED]
            wanted += answered if len(answered) > sum(vote.spam for vote in own) else []
    wanted = sorted(set(wanted), key=lambda vote: (worth(vote).correction, vote.acted_at, vote.identity))
    defended = wanted[-_DEFENDED:]
    revised = [vote._replace(act=Act.KEPT) for vote in defended if not worth(vote).active and vote.act != Act.KEPT]
    if any(worth(vote).correction for vote in wanted):  # we were wrong about this sender, so not only once
        revised += [v._replace(act=Act.UNCONFIRMED) for v in votes if v.spam and v.act in BY_A_FILTER]
    return Defence([vote.identity for vote in defended], revised)
