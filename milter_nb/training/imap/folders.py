"""Which of a mailbox's folders teach, and what."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.training.imap.connection import Mailbox

#: A LIST reply: attributes, hierarchy delimiter, name.
Listed = tuple[Sequence[bytes], bytes | None, str]

NO_JUNK = "found no Junk folder; make one, or name the spam folder in spam_folders"

# For servers that mark nothing (RFC 6154), the names that mail programs use.
_USUAL_NAMES = {
    "junk": ("junk", "spam", "junk e-mail", "junk email", "junk mail", "bulk mail"),
    "trash": ("trash", "deleted items", "deleted messages", "bin"),
    "archive": ("archive", "archives"),
    "drafts": ("drafts",),
    "sent": ("sent", "sent items", "sent messages", "sent mail"),
}


class Folder(NamedTuple):
    name: str
    spam: bool
    category: str | None = None
    #: New mail lands here unsorted, so nothing in it is ham until it has been read.
    inbox: bool = False


class Choice(NamedTuple):
    #: Spam first, so that a message found on both sides ends up as ham.
    folders: list[Folder]
    problems: list[str]


def choose(listing: Sequence[Listed], mailbox: Mailbox, settings: Settings) -> Choice:
    tree, account = _Tree(listing), mailbox.account
    junk, trash = tree.below(tree.used_as("junk")), tree.below(tree.used_as("trash"))
    spam = junk if account.spam_folders is None else tree.below(tree.match(account.spam_folders, trash))
    # Gmail's are views, and show new mail too.
    views = [name for use in ("all", "important", "flagged") for name in tree.used_as(use)]
    own = tree.used_as("drafts") + tree.used_as("sent")
    unsorted = [*trash, *junk, *spam, *views, *tree.below(own + tree.named_like("junk", "trash"))]
    ham = ["INBOX", *(name for name in tree.below(tree.used_as("archive")) if name not in unsorted)]
    if account.ham_folders is not None:
        ham = tree.match(account.ham_folders, unsorted)
    # With a list of users, not every one of them has every folder.
    missing = [] if mailbox.acting_for else list(tree.missing)

    inboxes = ["INBOX", *views]
    chosen = {name: Folder(name, spam=True) for name in spam}
    named = account.ham_folders or ()
    chosen |= {name: Folder(name, False, None, name in inboxes) for name in ham if name in named or name not in spam}
    for category, (counts_as, patterns) in settings.categories.items():
        for name in tree.match(patterns, trash if counts_as == "spam" else unsorted):
            chosen[name] = Folder(name, counts_as == "spam", category, name in inboxes)

    problems = [f"no folder {name}; use one of {', '.join(list(tree.open)[:50])}" for name in missing]
    problems += [
        f"{name} holds deleted spam as well as ham; remove it from ham_folders"
        for name in trash
        if name in chosen and not chosen[name].spam and name in named
    ]
    folders = [f for f in chosen.values() if f.name in tree.open and (f.spam or f.name not in trash)]
    return Choice(sorted(folders, key=lambda folder: (not folder.spam, not folder.inbox)), problems)


class _Tree:
    def __init__(self, listing: Sequence[Listed]) -> None:
        self.flags: dict[str, set[str]] = {}
        self.delimiters: dict[str, str] = {}
        for flags, delimiter, listed in listing:
            name = _canonical(str(listed))
            self.flags[name] = {flag.decode("latin-1").lstrip("\\").lower() for flag in flags}
            self.delimiters[name] = (delimiter or b"/").decode("latin-1")
        self.open = {name: None for name, flags in self.flags.items() if not flags & {"noselect", "nonexistent"}}
        self.missing: list[str] = []

    def used_as(self, use: str) -> list[str]:
        marked = [name for name, flags in self.flags.items() if use in flags]
        usual = [name for name in self.flags if re.sub(r"^INBOX[./]", "", name).lower() in _USUAL_NAMES.get(use, ())]
        return list(dict.fromkeys(marked + usual))

    def named_like(self, *uses: str) -> list[str]:
        """At any depth, such as Archive/2026/Spam."""
        usual = [name for use in uses for name in _USUAL_NAMES[use]]
        return [name for name, delimiter in self.delimiters.items() if name.rpartition(delimiter)[2].lower() in usual]

    def below(self, parents: list[str]) -> list[str]:
        """These folders, and those inside them."""
        prefixes = tuple(name + self.delimiters[name] for name in parents if name != "INBOX")
        return list(dict.fromkeys(parents + [name for name in self.flags if name.startswith(prefixes)]))

    def match(self, patterns: Iterable[str], never: Sequence[str]) -> list[str]:
        """A pattern with * passes over the folders in `never`; a plain name is taken at its word."""
        found = []
        for pattern in patterns:
            wanted = unicodedata.normalize("NFC", _canonical(pattern))
            expression = re.compile(".*".join(map(re.escape, wanted.split("*"))))
            names = [name for name in self.flags if expression.fullmatch(unicodedata.normalize("NFC", name))]
            if "*" in pattern:
                names = [name for name in names if name not in never]
            elif not names:
                self.missing.append(pattern)
            found += names
        return found


def _canonical(name: str) -> str:
    return "INBOX" if name.upper() == "INBOX" else name  # RFC 9051 section 5.1
