"""Learn what has changed in one mailbox.

Each batch of copies is committed with its lessons, so a run that is cut off
resumes where it was. Trouble with one message or folder is reported by name,
and costs only that message or folder.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError, about, safe_summary
from milter_nb.mail import headers
from milter_nb.policy import marking, other_filter
from milter_nb.sources.imap import fetching, folders, listing
from milter_nb.sources.imap.connection import Connection, RefusedError
from milter_nb.sources.imap.fetching import Fetched, Unfetched
from milter_nb.sources.imap.folders import Choice, Folder
from milter_nb.sources.imap.mailboxes import Mailbox
from milter_nb.sources.imap.roles import Role
from milter_nb.sources.local import in_batches
from milter_nb.store.copies import Copies, Copy, Next
from milter_nb.store.database import Access, Generation, OutdatedError
from milter_nb.store.opening import connect
from milter_nb.store.votes import Votes
from milter_nb.training import correspondents, recording
from milter_nb.training.imap import origins, proving, surplus
from milter_nb.training.imap.changes import Changes, Survey
from milter_nb.training.imap.meanings import Silence, interpret
from milter_nb.training.imap.renames import Renames
from milter_nb.training.imap.sent import learn_sent
from milter_nb.training.imap.sightings import Arrival, Observer
from milter_nb.training.labels import Act
from milter_nb.training.preparing import Learnable, Skipped, prepare, reader_for
from milter_nb.training.recording import Ballot, Tally

_FETCHED = 50  # messages in one reply, which is then at most 19 MB
_COMMITTED = 1000  # messages in one transaction
_RETRIES = 3  # unreadable messages tried again in each folder and run; each may cost a new connection
_GIVE_UP_AFTER = 100  # refusals in a folder from which nothing has ever been fetched


@dataclass
class Outcome:
    tally: Tally = field(default_factory=Tally)
    folders: list[Folder] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: Whether any message came, went or changed.
    has_changes: bool = False


@dataclass
class _Batch:
    """What has been fetched, or asked for in vain, and is not in the store yet."""

    arrivals: list[Arrival] = field(default_factory=list)
    unlearnable: list[Copy] = field(default_factory=list)
    refused: list[Unfetched] = field(default_factory=list)


def sync(
    settings: Settings, mailbox: Mailbox, now: float, generation: Generation, advance: Callable[[int], object]
) -> Outcome:
    """Never raises: one failing mailbox must not stop the others.

    It gives up once the store is no longer of `generation`. The caller must look out for that, and start again.
    """
    outcome = Outcome()
    try:
        with Connection(mailbox) as connection, connect(settings, Access.WRITE) as database:
            database.rely_on(generation)
            _Sync(settings, connection, Copies(database, mailbox.name), now, outcome, advance).run()
    except OutdatedError:
        return Outcome(folders=outcome.folders)
    except MilterNBError as error:
        outcome.failures.append(str(error))
    except OSError as error:
        outcome.failures.append(str(about(error)))
    except Exception as error:
        outcome.failures.append(f"unexpected {safe_summary(error)}; please report it")
    outcome.failures = [f"account {mailbox.name}: {text}" for text in outcome.failures]
    outcome.warnings = [f"account {mailbox.name}: {text}" for text in outcome.warnings]
    return outcome


@dataclass
class _Sync:
    settings: Settings
    connection: Connection
    copies: Copies
    now: float
    outcome: Outcome
    advance: Callable[[int], object]

    def run(self) -> None:
        choice = folders.choose(self.connection.ask(folders.list_folders), self.connection.mailbox, self.settings)
        self.outcome.folders = choice.folders
        self.outcome.failures += choice.failures
        self.outcome.warnings += choice.warnings
        for folder in choice.sent:  # first, so that it is known whether junked mail is a correspondent's
            try:
                self.outcome.tally.sent += learn_sent(
                    self.connection, self.copies, folder, self.now, self.outcome.warnings
                )
            except RefusedError as error:
                self._fail(folder, error)
        self.outcome.has_changes = bool(self.outcome.tally.sent)
        self._learn_sorted(choice)

    def _learn_sorted(self, choice: Choice) -> None:
        reader = reader_for(self.settings)
        survey, changes = Survey(self.connection, self.copies, self.now, choice.all_mail, reader), []
        for folder in choice.folders:
            try:
                self.outcome.has_changes |= origins.read_again(self.connection, self.copies, folder, reader)
                changes.append(survey.look(folder))
            except RefusedError as error:
                self._fail(folder, error)
        renames = Renames(choice.selectable, survey.earlier, changes)
        renames.record(self.copies, {folder.name for folder in choice.folders + choice.sent}, self.now)
        changes = self._with_due_copies(changes)
        if passed := surplus.pass_over(self.connection, self.copies, changes, self.settings.training.max_lessons):
            self.outcome.tally.skipped[surplus.REASON] += passed
        self.outcome.has_changes |= any(each.wanted or each.departures for each in changes)
        observer = Observer(self.copies, changes, renames, self.now)
        for each in changes:
            try:
                self._learn_folder(each, observer)
            except RefusedError as error:
                self._fail(each.folder, error)
                continue
            if each.state != survey.earlier.get(each.folder.name):
                with self.copies.database.writing():
                    self.copies.save_folder(each.state)

    def _fail(self, folder: Folder, error: RefusedError) -> None:
        self.outcome.failures.append(folders.trouble(folder, self.connection.mailbox, error))

    def _with_due_copies(self, changes: list[Changes]) -> list[Changes]:
        """Add the copies that are to be fetched again. Leaves out any folder that fails meanwhile."""
        due: dict[str, list[Copy]] = defaultdict(list)
        for copy in self.copies.due():
            due[copy.folder].append(copy)
        for each in list(changes):
            own = sorted(due[each.folder.name], key=lambda copy: copy.uid, reverse=True)
            retried = [copy.uid for copy in own if copy.waiting == Next.RETRY][:_RETRIES]
            if uids := retried + [copy.uid for copy in own if copy.waiting == Next.LOOK_AGAIN]:
                try:
                    each.wanted |= self._flags_of(each.folder, uids)
                except RefusedError as error:
                    self._fail(each.folder, error)
                    changes.remove(each)
        return changes

    def _flags_of(self, folder: Folder, uids: list[int]) -> dict[int, listing.Flags]:
        return listing.flags_of(self.connection, self.connection.examine(folder.wire_name), uids)

    def _learn_folder(self, changes: Changes, observer: Observer) -> None:
        if not changes.wanted:
            return
        if self.connection.examine(changes.folder.wire_name).validity != changes.state.validity:
            raise RefusedError("the folder changed while it was being read")
        newest_first, batch = sorted(changes.wanted, reverse=True), _Batch()
        try:
            for start in range(0, len(newest_first), _FETCHED):
                uids = newest_first[start : start + _FETCHED]
                good = self._fetch(changes, uids, batch)
                if batch.refused or len(batch.arrivals) >= _COMMITTED:
                    self._record(changes, batch, observer)
                if batch.refused:
                    is_last = start + _FETCHED >= len(newest_first)
                    batch.refused = self._blame(changes, batch.refused, good, is_last=is_last)
                self.advance(len(uids))
        finally:
            self._record(changes, batch, observer)

    def _fetch(self, changes: Changes, uids: list[int], batch: _Batch) -> int | None:
        """Returns a UID that the server did give, if there is one."""
        good = None
        for replies in in_batches(fetching.fetch(self.connection, uids), _FETCHED, _size):
            good = self._read(changes, replies, batch) or good
        return good

    def _read(self, changes: Changes, replies: list[Fetched | Unfetched], batch: _Batch) -> int | None:
        reader = reader_for(self.settings)
        batch.refused += [found for found in replies if isinstance(found, Unfetched)]
        given = [(found, prepare(reader, found.raw, found.arrived)) for found in replies if isinstance(found, Fetched)]
        senders = [message.itself.sender for _, message in given if isinstance(message, Learnable)]
        written_to = correspondents.writers_to(self.copies.database, senders)
        for found, message in given:
            if isinstance(message, Skipped):
                self.outcome.tally.skipped[message.reason] += 1
                batch.unlearnable.append(changes.copy(found.uid, b"", found.arrived, changes.wanted[found.uid]))
            else:
                is_correspondent = message.itself.sender in written_to
                batch.arrivals.append(self._arrival(changes, found, message, is_correspondent=is_correspondent))
        return given[-1][0].uid if given else None

    def _arrival(self, changes: Changes, found: Fetched, message: Learnable, *, is_correspondent: bool) -> Arrival:
        head, flags = headers.split(found.raw), changes.wanted[found.uid]
        verdict, has_tag = marking.past_verdict(found.raw[: head.body]), other_filter.says_spam(found.raw, head)
        was_tagged = verdict is not None and verdict.spam
        # What we tagged ourselves, and nobody has looked at, is no complaint.
        if is_correspondent and (changes.folder.spam or flags.keyword) and (flags.read or not was_tagged):
            message = proving.checked(self.settings, found.raw, message)
        copy = changes.copy(found.uid, message.itself.identity, found.arrived, flags)
        may_be_rescued = was_tagged and flags.read and changes.folder.role is Role.INBOX
        never_moved = may_be_rescued and not changes.is_import and self._was_delivered_here(found)
        return Arrival(copy, flags, verdict, has_tag, message, never_moved)

    def _was_delivered_here(self, message: Fetched) -> bool:
        saved = listing.time_of_saving(self.connection, message.uid)
        return saved is not None and saved - message.arrived <= 1  # both are in whole seconds

    def _blame(self, changes: Changes, refused: list[Unfetched], good: int | None, *, is_last: bool) -> list[Unfetched]:
        """If the server still gives other messages, these are at fault. Returns those that cannot be judged yet."""
        samples = [good] if good else self.copies.newest_fetched(changes.state, _RETRIES)
        if not samples and not is_last and len(refused) < _GIVE_UP_AFTER:
            return refused
        still_there = listing.flags_of(
            self.connection, self.connection.examine(changes.folder.wire_name), [r.uid for r in refused]
        )
        refused = [each for each in refused if each.uid in still_there]
        if samples:
            server_works = any(fetching.can_fetch(self.connection, uid) for uid in samples)
        else:
            server_works = len(refused) <= _RETRIES and self.copies.has_fetched_any()
        if refused and not server_works:
            raise RefusedError(f"no message could be fetched, starting with UID {refused[0].uid}: {refused[0].cause}")
        with self.copies.database.writing():
            known = self.copies.with_uids(changes.state, [each.uid for each in refused])
            for uid, cause in refused:
                self.outcome.tally.skipped["not given by the server"] += 1
                self.outcome.warnings.append(f"skipped UID {uid} in {changes.folder.name}: {cause}")
                copy = known.get(uid) or changes.copy(uid, b"", 0.0, changes.wanted[uid])
                self.copies.save([copy._replace(waiting=Next.RETRY)])
        return []

    def _record(self, changes: Changes, batch: _Batch, observer: Observer) -> None:
        database, arrivals, seen = self.copies.database, batch.arrivals, batch.unlearnable
        batch.arrivals, batch.unlearnable = [], []
        ballots: list[Ballot] = []
        with database.writing():
            for arrival, sighting in observer.observe(changes, arrivals):
                meaning = interpret(sighting)
                waiting = Next.NOTHING
                if isinstance(meaning, Silence):
                    self.outcome.tally.skipped[meaning.value] += 1
                    waiting = Next.BEING_READ if meaning.ends_when_read else Next.NOTHING
                else:
                    ballots += observer.ballots(arrival, sighting, meaning)
                if sighting.is_forward and sighting.came_from is Role.JUNK and sighting.role is not Role.JUNK:
                    self._take_back_originals(arrival)
                seen.append(arrival.copy._replace(waiting=waiting))
            self.copies.save(seen)
            tally = recording.record(database, ballots, self.settings.training.settle_time)
        self.outcome.tally.add(tally)

    def _take_back_originals(self, arrival: Arrival) -> None:
        """A forward that leaves Junk no longer calls what is inside it spam."""
        votes = Votes(self.copies.database).on(arrival.message.identities)
        own = [vote for each in votes.values() for vote in each if vote.account == self.copies.account and vote.spam]
        recording.revise(self.copies.database, [vote._replace(act=Act.RETRACTED) for vote in own])


def _size(reply: Fetched | Unfetched) -> int:
    return len(reply.raw) if isinstance(reply, Fetched) else 0
