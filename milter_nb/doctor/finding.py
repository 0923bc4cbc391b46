"""The result of one check."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    #: A "note" is worth reading, and does not fail the run.
    grade: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


class Checked(NamedTuple):
    findings: list[Finding]
    #: The names of the spam filters that were noticed, apart from ours.
    other_filters: set[str]
