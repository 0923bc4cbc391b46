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
_OURS_ALONE = {name.lower() for name in (MARK, CATEGORY, ORIGIN)}
#: In these modes our mark starts with the mode's name, and holds the verdict.
TRIAL, BESIDE = "trial", "beside"
#: Dovecot and Exchange send no vacation notice in answer to a message with this. Spam's senders are mostly forged.
_NO_VACATION_NOTICE = "X-Auto-Response-Suppress", "OOF"
#: In the headers of every message that a model of ours has scored.
SCORED = re.compile(rf"{MARK}: (?:{Reason.MODEL.value}|{TRIAL}|{BESIDE})".encode())

_UNSCORED = "not scored"
_MAX_STARS = 50  # as SpamAssassin has it
_OUR_FIELDS = re.compile(rf"(?im)^({MARK}|{STATUS}|{CATEGORY}): *([ -~]*)".encode())
_STATUS_VALUE = re.compile(r"(Yes|No), score=(-?\d{1,9}\.\d)")
_BESIDE_VALUE = re.compile(rf"{BESIDE}; verdict=(\w+) score=(-?\d{{1,9}}\.\d)")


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


class Received(NamedTuple):
    """What the edits depend on, of the message as it came."""

    #: How many copies it has of each of OUR_HEADERS.
    present: Mapping[str, int]
    subject: bytes = b""
    other_says_spam: bool = False


def edits(verdict: Verdict, received: Received, settings: Milter) -> Edits:
    if verdict.reason is Reason.AUTHENTICATED:  # outgoing mail, perhaps signed already
        return Edits()
    if settings.is_trial:
        return Edits(add=[(MARK, _mark_with_verdict(TRIAL, verdict))])
    if verdict.action is Action.REJECT:
        return Edits(refusal=settings.reject_text)
    present, added = received.present, fields(verdict)
    if settings.mode == BESIDE:
        added = [(name, _mark_with_verdict(BESIDE, verdict) if name == MARK else value) for name, value in added]
        if not _speaks_for_both(verdict, received):
            present = {name: count for name, count in present.items() if name in _OURS_ALONE}
            added = [(name, value) for name, value in added if name.lower() in _OURS_ALONE]
    tag = settings.subject_tag
    return Edits(
        # Postfix renumbers as it deletes and Sendmail does not; from the last down suits both.
        remove=[(OUR_HEADERS[name], number) for name, count in present.items() for number in range(count, 0, -1)],
        add=[*added, _NO_VACATION_NOTICE] if verdict.is_spam or received.other_says_spam else added,
        subject=_tagged(received.subject, tag) if verdict.is_spam and tag else None,
        quarantine=f"milter-nb: spam score {verdict.score:.1f}" if verdict.action is Action.QUARANTINE else None,
    )


def _speaks_for_both(verdict: Verdict, received: Received) -> bool:
    """Whether the X-Spam headers are ours to write. They give the harsher verdict, and in a tie the earlier."""
    if verdict.is_spam != received.other_says_spam:
        return verdict.is_spam
    is_written = STATUS.lower() in received.present or FLAG.lower() in received.present
    return verdict.action is not Action.UNSCORED and not is_written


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
    mark, category = found.get(MARK.lower(), _UNSCORED), found.get(CATEGORY.lower())
    if own := _BESIDE_VALUE.match(mark):
        return PastVerdict(own[1] != "ham", float(own[2]), category)
    status = _STATUS_VALUE.match(found.get(STATUS.lower(), ""))
    if status is None or mark.startswith((TRIAL, BESIDE, _UNSCORED)):  # the status is then another filter's
        return None
    return PastVerdict(status[1] == "Yes", float(status[2]), category)


def as_released(header_block: bytes, subject_tag: str | None) -> bytes:
    """The header of a held message, with word of its release in place of our verdict."""
    block = re.sub(rf"(?im)^(?:{'|'.join(OUR_HEADERS)}):.*\n(?:[ \t].*\n)*".encode(), b"", header_block)
    block = block.replace("\n{}: {}\n".format(*_NO_VACATION_NOTICE).encode(), b"\n")
    if subject_tag:
        block = re.sub(rb"(?m)^((?i:Subject): ?)%s ?" % re.escape(subject_tag.encode()), rb"\1", block, count=1)
    return block + f"{MARK}: {_UNSCORED} ({Reason.RELEASED.value})\n".encode()


def _origin_in_words(verdict: Verdict) -> str:
    clues = verdict.origin_clues()
    for_spam, for_ham = [words for odds, words in clues if odds > 0], [words for odds, words in clues if odds < 0]
    sides = {"for spam": for_spam, "for ham": for_ham}
    return "; ".join([f"{side}: {', '.join(told)}" for side, told in sides.items() if told])


def _mark_with_verdict(mode: str, verdict: Verdict) -> str:
    if verdict.action is Action.UNSCORED:
        return f"{mode}; {dict(fields(verdict))[MARK]}"
    figures = f"score={verdict.score:.1f} required={verdict.required:.1f}"
    return f"{mode}; verdict={verdict.outcome} {figures}; {verdict.basis}"


def _tagged(subject: bytes, tag: str) -> str | None:
    """None if it has the tag already."""
    try:
        text = subject.decode().lstrip()
    except UnicodeDecodeError:  # pymilter can only write UTF-8
        text = Header(" ".join(headers.readable(subject).split()), "utf-8").encode()
    return None if text.startswith(tag) else f"{tag} {text}".rstrip()
