"""Compare one mailbox with what was last seen of it, and cast the votes that follow.

Folders are compared by their contents, so it does not matter which commands a
mail program used. Each batch is committed with its lessons, so a run that is
cut off resumes where it was.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from imapclient import IMAPClient

from milter_nb import policy
from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError, whereabouts
from milter_nb.mail import headers
from milter_nb.mail.extract import Reader
from milter_nb.store import copies
from milter_nb.store.copies import Copy
from milter_nb.store.database import Database, connect
from milter_nb.store.lessons import Lessons, Vote
from milter_nb.training import voting
from milter_nb.training.imap import folders, reading, rules
from milter_nb.training.imap.connection import ConnectionLostError, Mailbox, connected
from milter_nb.training.imap.folders import Folder
from milter_nb.training.specimen import Specimen, prepare
from milter_nb.training.voting import Ballot, Tally

_BATCH = 50
_FRUITLESS_TRIES = 3


@dataclass
class Outcome:
    tally: Tally = field(default_factory=Tally)
    folders: list[Folder] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def sync(
    settings: Settings, mailbox: Mailbox, now: float, progress: Callable[[int], object] = lambda _: None
) -> Outcome:
    """Never raises: one failing mailbox must not stop the others."""
    run, fruitless = _Run(settings, mailbox, now, progress), 0
    while True:
        saved = run.saved
        try:
            with connected(mailbox) as client, connect(settings, "write") as database:
                run.compare(client, database)
        except ConnectionLostError as error:
            fruitless = 0 if run.saved > saved else fruitless + 1
            if fruitless < _FRUITLESS_TRIES:
                time.sleep(fruitless)
                continue
            run.outcome.failures.append(str(error))
        except MilterNBError as error:
            run.outcome.failures.append(str(error))
        except Exception as error:
            run.outcome.failures.append(f"unexpected {whereabouts(error)}; please report it")
        run.outcome.failures = [f"account {mailbox.name}: {text}" for text in run.outcome.failures]
        return run.outcome


class _Run:
    def __init__(self, settings: Settings, mailbox: Mailbox, now: float, progress: Callable[[int], object]) -> None:
        self.settings, self.mailbox, self.progress = settings, mailbox, progress
        self.reader = Reader(settings.milter.subject_tag)
        self.outcome, self.now, self.saved = Outcome(), now, 0
        self.history: dict[bytes, dict[tuple[str, int, int], Copy]] = defaultdict(dict)

    def compare(self, client: IMAPClient, database: Database) -> None:
        choice = folders.choose(client.list_folders(), self.mailbox, self.settings)
        self.outcome.folders, self.outcome.failures = choice
        # All folders first: what has left one decides what its arrival in another means.
        found = {f.name: reading.contents(client, f.name, inbox=f.inbox) for f in choice.folders}
        sides = {folder.name: folder.spam for folder in choice.folders}
        present: dict[str, dict[int, Copy]] = defaultdict(dict)
        left = []
        for copy in copies.of_account(database, self.mailbox.name):
            there = found.get(copy.folder)
            stays = there and there.validity == copy.validity and copy.uid in there.keywords
            if copy.gone is None and stays and sides[copy.folder] == copy.spam_side:
                present[copy.folder][copy.uid] = copy
            elif copy.gone is None:
                copy = copy._replace(gone=self.now)
                left.append(copy)
            self.history[copy.identity][copy[1:4]] = copy
        if left:
            with database.writing():
                copies.save(database, left)
                copies.expire(database, self.mailbox.name, self.now)
        for folder in choice.folders:
            self._folder(client, database, folder, found[folder.name], present[folder.name])

    def _folder(
        self,
        client: IMAPClient,
        database: Database,
        folder: Folder,
        found: reading.Contents,
        known: dict[int, Copy],
    ) -> None:
        stirring = [c for c in known.values() if c.waiting or c.keyword != found.keywords[c.uid]]
        votes = self._votes(database, [copy.identity for copy in stirring])
        wanted, quiet = [uid for uid in found.keywords if uid not in known], []
        for before in stirring:
            copy, word = self._weigh(before._replace(keyword=found.keywords[before.uid]), before, found, votes)
            if isinstance(word, rules.Word):
                wanted.append(copy.uid)
            elif copy != before:
                quiet.append(copy)
        self._save(database, quiet, [])
        if not wanted or reading.examine(client, folder.name)[0] != found.validity:
            return
        wanted.sort()
        for start in range(0, len(wanted), _BATCH):
            uids = wanted[start : start + _BATCH]
            sighted = [self._sight(message, folder, found) for message in reading.fetch(client, uids, self.reader)]
            if missed := len(uids) - len(sighted):
                self.outcome.tally.skipped["not given by the server"] += missed
            self._vote(database, sighted, folder, found, known)
            self.progress(len(uids))

    def _sight(self, message: reading.Fetched, folder: Folder, found: reading.Contents) -> tuple[Copy, Specimen | str]:
        specimen = prepare(self.reader, message.raw, message.arrived)
        identity = b"" if isinstance(specimen, str) else specimen.identity
        verdict, category = policy.verdict_in(message.raw[: headers.split(message.raw)[1]])
        if verdict == folder.spam and folder.category not in (None, category):
            verdict = None  # our verdict did not put it in this category's folder
        place = self.mailbox.name, folder.name, found.validity, message.uid
        marks = None if verdict is None else int(verdict), found.keywords[message.uid], int(folder.spam)
        return Copy(*place, identity, message.arrived, *marks, waiting=0, gone=None), specimen

    def _vote(
        self,
        database: Database,
        sighted: list[tuple[Copy, Specimen | str]],
        folder: Folder,
        found: reading.Contents,
        known: dict[int, Copy],
    ) -> None:
        votes = self._votes(database, [copy.identity for copy, _ in sighted])
        seen, ballots, tally = [], [], self.outcome.tally
        for copy, specimen in sighted:
            if isinstance(specimen, str):
                tally.skipped[specimen] += 1
            else:
                copy, word = self._weigh(copy, known.get(copy.uid), found, votes)
                if isinstance(word, rules.Word):
                    category = folder.category if word.spam == folder.spam else None
                    vote = Vote(
                        copy.identity,
                        copy.account,
                        folder.name,
                        word.spam,
                        category,
                        int(word.firm),
                        self.now,
                    )
                    ballots.append(Ballot(vote, specimen, word.deliberate, copy.verdict == 1 - word.spam))
                elif word:
                    tally.skipped[word] += 1
                else:
                    tally.known += 1
            seen.append(copy)
        self._save(database, seen, ballots)

    def _weigh(
        self, copy: Copy, before: Copy | None, found: reading.Contents, votes: dict[bytes, Vote]
    ) -> tuple[Copy, rules.Word | str | None]:
        if not copy.identity:
            return copy, None
        others = [c for c in self.history[copy.identity].values() if c.gone or c[1:4] != copy[1:4]]
        sighting = rules.Sighting(copy, before, copy.uid in found.unread, others, votes.get(copy.identity))
        word = rules.word(sighting, self.now, self.settings.training.settle_time)
        return copy._replace(waiting=int(isinstance(word, str))), word

    def _votes(self, database: Database, identities: list[bytes]) -> dict[bytes, Vote]:
        standing = Lessons(database).votes(identities).values()
        return {vote.identity: vote for votes in standing for vote in votes if vote.account == self.mailbox.name}

    def _save(self, database: Database, seen: list[Copy], ballots: list[Ballot]) -> None:
        if not seen:
            return
        with database.writing():
            copies.save(database, seen)
            tally = voting.cast(database, ballots)
        self.outcome.tally.add(tally)
        self.saved += 1
        for copy in seen:
            self.history[copy.identity][copy[1:4]] = copy
