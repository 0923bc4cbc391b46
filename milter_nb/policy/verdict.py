"""What is decided about a message, and what that is decided from."""

from collections.abc import Mapping, Sequence
from enum import Enum, IntEnum
from typing import NamedTuple

from milter_nb.mail.families import PLACES, Clue, Place

#: Widely copied Sieve rules discard mail from this score on.
DISCARDED = 10.0
#: The highest score for mail that may yet be good.
SAFE_MOST = DISCARDED - 0.1
_WORTH_TELLING = 0.3  # log-odds
_REASONS_TOLD = 3
_PLACE_NAMES = [place.value for place in PLACES]


class Action(IntEnum):
    """From the mildest to the harshest."""

    #: It is delivered without a score.
    UNSCORED = 0
    HAM = 1
    SPAM = 2
    QUARANTINE = 3
    REJECT = 4


class Reason(Enum):
    """What settled the verdict. The values appear in X-Milter-NB and in the log."""

    MODEL = "model"
    GTUBE = "gtube"
    BLOCKED_SENDER = "blocked sender"
    BLOCKED_NETWORK = "blocked network"
    REPLY = "reply to our mail"
    BOUNCE = "bounce of our mail"
    CORRESPONDENT = "correspondent"
    ALLOWED_SENDER = "allowed sender"
    ALLOWED_AT_USUAL_NETWORK = "allowed sender at its usual network"
    UNPROVEN_CORRESPONDENT = "unproven correspondent"
    UNPROVEN_ALLOWED_SENDER = "unproven allowed sender"
    TRUSTED_NETWORK = "trusted network"
    AUTHENTICATED = "authenticated sender"
    RELEASED = "released"
    UNTRAINED = "untrained"
    ERROR = "error"


class Envelope(NamedTuple):
    """What the MTA says of a message. Of stored mail, at most the recipients and the sender are known."""

    recipients: Sequence[str] = ()
    sender: str = ""
    #: The IP address that it came from.
    client: str = ""
    #: As in mail.trace.Hop.
    client_name: str = ""
    helo: str = ""
    #: The MTA has named no client of late, so it may not be looking names up.
    names_are_doubtful: bool = False
    authenticated: bool = False
    #: A relay of ours, or a program such as sendmail(1) or fetchmail, has already told the sender that all is well.
    was_accepted: bool = False


class Evidence(NamedTuple):
    """What the model's log-odds consist of."""

    #: In the order of families.PLACES.
    by_place: Sequence[float] = ()
    origin: Mapping[Clue, float] = {}
    #: The points for each unit of these log-odds.
    rate: float = 1.0


class Verdict(NamedTuple):
    action: Action
    reason: Reason
    #: Why the model is untrained, or where the error arose.
    detail: str = ""
    #: Empty if the score is not a model's.
    model_id: str = ""
    score: float = 0.0
    log_odds: float = 0.0
    #: The tag threshold that applied.
    required: float = 0.0
    category: str | None = None
    evidence: Evidence = Evidence()

    @property
    def fate(self) -> tuple[Action, bool]:
        """What becomes of the message. Two verdicts with the same fate differ only in their figures."""
        return self.action, self.score >= DISCARDED

    def origin_clues(self) -> list[tuple[float, str]]:
        """Those worth telling, with their log-odds and in fixed ASCII words. The strongest comes first."""
        clues = [(odds, clue.text) for clue, odds in self.evidence.origin.items() if clue.place is Place.ORIGIN]
        return sorted([clue for clue in clues if abs(clue[0]) >= _WORTH_TELLING], key=lambda clue: -abs(clue[0]))

    @property
    def is_spam(self) -> bool:
        return self.action >= Action.SPAM

    @property
    def outcome(self) -> str:
        """Its name in the log and in the metrics."""
        return "untrained" if self.reason is Reason.UNTRAINED else self.action.name.lower()

    @property
    def name(self) -> str:
        """What `classify` calls it: ham, spam, reject or untrained."""
        if self.reason is Reason.UNTRAINED or self.action is Action.REJECT:
            return self.outcome
        return "spam" if self.is_spam else "ham"

    @property
    def rule(self) -> str | None:
        """What settled it, if the model's score alone did not."""
        return None if self.reason in (Reason.MODEL, Reason.UNTRAINED) else self.reason.value

    @property
    def why(self) -> str:
        """The rule, or else the weightiest evidence with its points. It quotes nothing of the message."""
        if self.reason is not Reason.MODEL:
            return self.rule or self.basis
        by_place, origin, rate = self.evidence
        weights = [*zip(_PLACE_NAMES, by_place, strict=False), *[(clue.text, odds) for clue, odds in origin.items()]]
        weights.sort(key=lambda weight: -abs(weight[1]))
        told = [f"{name} {rate * odds:+.1f}" for name, odds in weights[:_REASONS_TOLD] if abs(odds) >= _WORTH_TELLING]
        return "; ".join(told) or "nothing in it is known"

    @property
    def basis(self) -> str:
        """The reason and its detail, in a few ASCII words."""
        if self.detail:
            return f"{self.reason.value}: {self.detail}"
        if self.reason is Reason.MODEL:
            return f"model {self.model_id}"
        return f"model {self.model_id}; {self.reason.value}" if self.model_id else self.reason.value
