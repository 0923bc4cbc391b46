"""What is decided about a message, and what that is decided from."""

from collections.abc import Sequence
from enum import Enum, IntEnum
from typing import NamedTuple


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
    ALLOWED_SENDER = "allowed sender"
    TRUSTED_NETWORK = "trusted network"
    AUTHENTICATED = "authenticated sender"
    UNTRAINED = "untrained"
    ERROR = "error"


class Envelope(NamedTuple):
    """What the MTA says of a message. Of stored mail, at most the recipients are known."""

    recipients: Sequence[str] = ()
    sender: str = ""
    #: The IP address that it came from.
    client: str = ""
    authenticated: bool = False
    #: It was handed over by sendmail(1), which has already told its caller that all is well.
    local: bool = False


class Verdict(NamedTuple):
    action: Action
    reason: Reason
    #: The model's id, why it is untrained, or where the error arose.
    detail: str = ""
    score: float = 0.0
    log_odds: float = 0.0
    #: The tag threshold that applied.
    required: float = 0.0
    category: str | None = None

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
    def basis(self) -> str:
        """The reason and its detail, in a few ASCII words."""
        if not self.detail:
            return self.reason.value
        return f"model {self.detail}" if self.reason is Reason.MODEL else f"{self.reason.value}: {self.detail}"
