"""What a verdict does to a message: the headers that tell of it, or the refusal. And reading those headers back."""

import re
from collections.abc import Mapping, Sequence
from email.header import Header
from typing import NamedTuple

from milter_nb.config.settings import Milter
from milter_nb.mail import headers
from milter_nb.policy.verdict import Action, Reason, Verdict

MARK, CATEGORY, ORIGIN = "X-Milter-NB", "X-Milter-NB-Category", "X-Milter-NB-Origin"
STATUS, FLAG, LEVEL, SCORE = "X-Spam-Status", "X-Spam-Flag", "X-Spam-Level", "X-Spam-Score"
#: By lower-case name. A sender's copies of these are removed.
OUR_HEADERS = {name.lower(): name for name in (MARK, CATEGORY, ORIGIN, STATUS, FLAG, LEVEL, SCORE)}
TRIAL = "trial"
#: In the headers of every message that a model of ours has scored.
SCORED = re.compile(rf"{MARK}: (?:{Reason.MODEL.value}|{TRIAL})".encode())

_UNSCORED = "not scored"
_MAX_STARS = 50  # as SpamAssassin has it
_OUR_FIELDS = re.compile(rf"(?im)^({MARK}|{STATUS}|{CATEGORY}): *([ -~]*)".encode())
_STATUS_VALUE = re.compile(r"(Yes|No), score=(-?\d{1,9}\.\d)")


class Edits(NamedTuple):
    """What the MTA is to do."""

    #: Each header's name, and which of its copies is meant, counting from 1.
    remove: Sequence[tuple[str, int]] = ()
    add: Sequence[tuple[str, str]] = ()
    subject: str | None = None
    #: The reason to give for holding the message, or the text with which to refuse it.
    quarantine: str | None = None
    refusal: str | None = None


class PastVerdict(NamedTuple):
    spam: bool
    score: float
    category: str | None = None


def edits(verdict: Verdict, present: Mapping[str, int], subject: bytes, settings: Milter) -> Edits:
    """`present` says how many of each of OUR_HEADERS the message came with."""
    if verdict.reason is Reason.AUTHENTICATED:  # outgoing mail, perhaps signed already
        return Edits()
    if settings.is_trial:
        return Edits(add=[(MARK, _trial_mark(verdict))])
    if verdict.action is Action.REJECT:
        return Edits(refusal=settings.reject_text)
    return Edits(
        # Postfix renumbers as it deletes and Sendmail does not; from the last down suits both.
        remove=[(OUR_HEADERS[name], number) for name, count in present.items() for number in range(count, 0, -1)],
        add=fields(verdict),
        subject=_tagged(subject, settings.subject_tag) if verdict.is_spam and settings.subject_tag else None,
        quarantine=f"milter-nb: spam score {verdict.score:.1f}" if verdict.action is Action.QUARANTINE else None,
    )


def fields(verdict: Verdict) -> list[tuple[str, str]]:
    if verdict.action is Action.UNSCORED:
        # Where an error arose is for the log, and not for the recipient.
        return [(MARK, f"{_UNSCORED} ({verdict.reason.value if verdict.reason is Reason.ERROR else verdict.basis})")]
    shown = round(verdict.score, 1) + 0.0  # which makes -0.0 plain 0.0
    if not verdict.is_spam:  # "No" must not stand beside a score that looks high enough
        shown = min(shown, round(verdict.required, 1) - 0.1)
    answer = "Yes" if verdict.is_spam else "No"
    found = [(STATUS, f"{answer}, score={shown:.1f} required={verdict.required:.1f}"), (SCORE, f"{shown:.1f}")]
    if verdict.is_spam:
        found.append((FLAG, "YES"))
    if verdict.score >= 1:
        found.append((LEVEL, "*" * min(_MAX_STARS, int(verdict.score))))
    if verdict.category:
        found.append((CATEGORY, verdict.category))
    if origin := _origin_in_words(verdict):
        found.append((ORIGIN, origin))
    return [*found, (MARK, verdict.basis)]


def past_verdict(header_block: bytes) -> PastVerdict | None:
    """What we said of a delivered message, or None if we did not score it."""
    found = {name.decode().lower(): value.decode() for name, value in _OUR_FIELDS.findall(header_block)}
    status = _STATUS_VALUE.match(found.get(STATUS.lower(), ""))
    # Beside these marks, the status is another filter's.
    if status is None or found.get(MARK.lower(), _UNSCORED).startswith((TRIAL, _UNSCORED)):
        return None
    return PastVerdict(status[1] == "Yes", float(status[2]), found.get(CATEGORY.lower()))


def as_released(header_block: bytes, subject_tag: str | None) -> bytes:
    """The header of a held message, with word of its release in place of our verdict."""
    block = re.sub(rf"(?im)^(?:{'|'.join(OUR_HEADERS)}):.*\n(?:[ \t].*\n)*".encode(), b"", header_block)
    if subject_tag:
        block = re.sub(rb"(?m)^((?i:Subject): ?)%s ?" % re.escape(subject_tag.encode()), rb"\1", block, count=1)
    return block + f"{MARK}: {_UNSCORED} ({Reason.RELEASED.value})\n".encode()


def _origin_in_words(verdict: Verdict) -> str:
    sides = {"for spam": verdict.origin_clues(for_spam=True), "for ham": verdict.origin_clues(for_spam=False)}
    return "; ".join([f"{side}: {', '.join(clues)}" for side, clues in sides.items() if clues])


def _trial_mark(verdict: Verdict) -> str:
    if verdict.action is Action.UNSCORED:
        return f"{TRIAL}; {dict(fields(verdict))[MARK]}"
    return (
        f"{TRIAL}; verdict={verdict.outcome} score={verdict.score:.1f} required={verdict.required:.1f}; {verdict.basis}"
    )


def _tagged(subject: bytes, tag: str) -> str | None:
    """None if it has the tag already."""
    try:
        text = subject.decode().lstrip()
    except UnicodeDecodeError:  # pymilter can only write UTF-8
        text = Header(" ".join(headers.readable(subject).split()), "utf-8").encode()
    return None if text.startswith(tag) else f"{tag} {text}".rstrip()
