"""Turn a score into a decision about one message, and the headers that tell of it.

Thresholds arrive as arguments and nothing here touches a socket, so
evaluation reaches exactly the verdicts the daemon would.
"""

import re
from typing import NamedTuple

from milter_nb.config.settings import Limits, Personal, Thresholds

#: From the mildest to the harshest. Quarantined mail is reported as spam.
ACTIONS = ("untrained", "ham", "spam", "quarantine", "reject")
CERTAIN = 1000.0
MARK, STATUS, CATEGORY = "X-Milter-NB", "X-Spam-Status", "X-Milter-NB-Category"
FLAG, LEVEL = "X-Spam-Flag", "X-Spam-Level"
OUR_HEADERS = {name.lower(): name for name in (MARK, STATUS, CATEGORY, FLAG, LEVEL)}

_OUR_FIELDS = re.compile(rf"(?im)^({MARK}|{STATUS}|{CATEGORY}): *([ -~]*)".encode())
_STATUS_VALUE = re.compile(r"(Yes|No), score=(-?\d{1,9}\.\d)")
#: In the headers of every message that a model of ours has scored.
SCORED = f"{MARK}: model".encode()


class PastVerdict(NamedTuple):
    spam: bool
    score: float
    category: str | None = None


class Decision(NamedTuple):
    action: str
    score: float
    log_odds: float
    required: float
    category: str | None
    #: The value of our own header: the model's id, or why it was not used.
    basis: str

    @property
    def verdict(self) -> str:
        return "spam" if self.action == "quarantine" else self.action

    @property
    def is_spam(self) -> bool:
        return self.action not in ("untrained", "ham")

    @property
    def harshness(self) -> tuple[int, float]:
        return ACTIONS.index(self.action), self.score - self.required


def action(score: float, limits: Limits) -> str:
    if limits.reject is not None and score >= limits.reject:
        return "reject"
    if limits.quarantine is not None and score >= limits.quarantine:
        return "quarantine"
    return "spam" if score >= limits.tag else "ham"


def headers(decision: Decision) -> list[tuple[str, str]]:
    if decision.action == "untrained":
        return [(MARK, decision.basis)]
    shown = round(decision.score, 1) + 0.0  # which makes -0.0 plain 0.0
    if not decision.is_spam:  # "No" must not stand beside a score that looks high enough
        shown = min(shown, round(decision.required, 1) - 0.1)
    answer = "Yes" if decision.is_spam else "No"
    fields = [(STATUS, f"{answer}, score={shown:.1f} required={decision.required:.1f}")]
    if decision.is_spam:
        fields.append((FLAG, "YES"))
    if decision.score >= 1:
        fields.append((LEVEL, "*" * min(50, int(decision.score))))
    if decision.category:
        fields.append((CATEGORY, decision.category))
    return [*fields, (MARK, decision.basis)]


def unscored(reason: str) -> str:
    return f"not scored ({reason})"


def verdict_in(header_block: bytes) -> PastVerdict | None:
    """What we said of a delivered message, or None if we did not score it."""
    fields = {name.decode().lower(): value.decode("latin-1") for name, value in _OUR_FIELDS.findall(header_block)}
    status = _STATUS_VALUE.match(fields.get(STATUS.lower(), ""))
    if status is None or MARK.lower() not in fields:
        return None
    return PastVerdict(status[1] == "Yes", float(status[2]), fields.get(CATEGORY.lower()))


def names_for(recipient: str, personal: Personal) -> list[str]:
    """What a recipient may be known as, the most exact first: addresses, then the bare user."""
    address = recipient.strip().strip("<>").lower()
    local, at, domain = address.rpartition("@") if "@" in address else (address, "", "")
    user = re.split(f"(?<=.)[{re.escape(personal.delimiter)}]", local)[0]
    names = [address, user + at + domain, user]
    alias = next((personal.aliases[name] for name in (*names, at + domain) if name in personal.aliases), None)
    return [address, alias, alias.partition("@")[0]] if alias else names


def limits_for(recipient: str, thresholds: Thresholds, personal: Personal) -> Limits:
    names = names_for(recipient, personal)
    for name in (*names, names[0].rpartition("@")[2]):
        if name in thresholds.recipients:
            return thresholds.recipients[name]
    return thresholds.site
