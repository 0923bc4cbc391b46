"""Whether a message that was held still is. The MTA is asked, since anybody may have released or deleted it."""

from contextlib import suppress
from enum import StrEnum
from functools import cached_property

from milter_nb.config.settings import Settings
from milter_nb.release import hold
from milter_nb.store.database import Access, StoreError
from milter_nb.store.history import Entry
from milter_nb.store.opening import connect
from milter_nb.store.votes import Selection, Votes


class State(StrEnum):
    HELD = "held"
    RELEASED = "released"
    GONE = "gone from the queue"
    UNKNOWN = "the queue cannot be read"


class HoldQueue:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def state_of(self, entry: Entry) -> State | None:
        """None for mail that was never held."""
        if entry.verdict != "quarantine" or entry.is_trial:
            return None
        if self._held is not None and entry.queue_id in self._held:
            return State.HELD
        if entry.identity in self._released:
            return State.RELEASED
        return State.UNKNOWN if self._held is None else State.GONE

    @cached_property
    def _held(self) -> set[str] | None:
        return hold.held_ids()

    @cached_property
    def _released(self) -> set[bytes]:
        with suppress(StoreError), connect(self.settings, Access.READ) as database:
            return {vote.identity for vote in Votes(database).select(Selection(account="", folder=hold.PLACE))}
        return set()
