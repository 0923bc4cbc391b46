"""Which of a mailbox's folders teach, and what each is for."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from imapclient import IMAPClient, imap_utf7

from milter_nb.config.settings import Settings
from milter_nb.sources.imap import folder_names
from milter_nb.sources.imap.connection import RefusedError
from milter_nb.sources.imap.mailboxes import Mailbox
from milter_nb.sources.imap.roles import Role

NO_JUNK = "found no Junk folder; make one, or name the spam folder in spam_folders"
# Gmail's folders of these kinds are views, and show new mail too.
_VIEWS = ("all", "important", "flagged")


class Listed(NamedTuple):
    """A folder as the server lists it."""

    name: str
    wire_name: str
    delimiter: str = "/"
    #: In lower case, without the backslash.
    attributes: frozenset[str] = frozenset()
    #: The prefix of its namespace, if that is a public one or another user's.
    shared_under: str | None = None


class Folder(NamedTuple):
    name: str
    wire_name: str
    role: Role
    category: str | None = None

    @property
    def spam(self) -> bool:
        return self.role is Role.JUNK


class Choice(NamedTuple):
    folders: list[Folder]
    sent: list[Folder]
    failures: list[str]
    warnings: list[str]
    #: The names of all folders that can hold mail, chosen or not.
    selectable: set[str]
    #: The view that still has a message after Gmail has archived it.
    all_mail: Folder | None


def list_folders(client: IMAPClient) -> list[Listed]:
    shared: list[str] = []
    personal: list[str] = []
    if client.has_capability("NAMESPACE"):
        spaces = client.namespace()
        shared = [_decoded(prefix) for space in (spaces.other, spaces.shared) for prefix, _ in space or ()]
        personal = [_decoded(prefix) for prefix, _ in spaces.personal or ()]
    found = []
    for attributes, delimiter, listed in client.list_folders():
        wire_name = listed.decode("latin-1") if isinstance(listed, bytes) else listed
        name, delimiter = _canonical(_decoded(listed)), (delimiter or b"/").decode("latin-1")
        marks = frozenset(attribute.decode("latin-1").lstrip("\\").lower() for attribute in attributes)
        found.append(Listed(name, wire_name, delimiter, marks, _shared_under(name, delimiter, personal, shared)))
    return found


def _shared_under(name: str, delimiter: str, personal: list[str], shared: list[str]) -> str | None:
    """The longest prefix decides. Cyrus's public folders have an empty one, so each at the top stands for itself."""
    fitting = [prefix for prefix in personal + shared if (name + delimiter).startswith(prefix)]
    longest = max(fitting, key=len, default=None)
    if name == "INBOX" or longest is None or longest in personal:
        return None
    return longest or name.partition(delimiter)[0]


def choose(listing: Sequence[Listed], mailbox: Mailbox, settings: Settings) -> Choice:
    tree, account = _Tree(listing), mailbox.account
    junk, trash = tree.below(tree.used_as("junk")), tree.below(tree.used_as("trash"))
    spam = junk if account.spam_folders is None else tree.below(tree.match(account.spam_folders, set(trash)))
    views = tree.used_as(*_VIEWS)
    sent = tree.below(
        tree.used_as("sent") if account.sent_folders is None else tree.match(account.sent_folders, set(trash))
    )
    unsorted = {
        *trash,
        *junk,
        *spam,
        *sent,
        *views,
        *tree.below(tree.used_as("drafts", "sent", "other") + tree.doubtful()),
    }
    named = account.ham_folders or ()
    ham = tree.match(("INBOX", "*") if account.ham_folders is None else named, unsorted)

    def folder(name: str, is_spam: bool, category: str | None = None) -> Folder:
        role = Role.JUNK if is_spam else Role.INBOX if name == "INBOX" or name in views else Role.OWN
        return Folder(name, tree.folders[name].wire_name, role, category)

    chosen = {name: folder(name, True) for name in spam}
    chosen |= {name: folder(name, False) for name in ham if name in named or name not in spam}
    for category, (counts_as, patterns) in settings.categories.items():
        for name in tree.match(patterns, set(trash) if counts_as == "spam" else unsorted):
            chosen[name] = folder(name, counts_as == "spam", category)

    # With a list of users, not every one of them has every folder.
    wanted = [] if mailbox.acting_for else [*(account.spam_folders or ()), *named, *(account.sent_folders or ())]
    failures = [f"no folder {name}; use one of {', '.join(tree.selectable[:50])}" for name in tree.lacking(wanted)]
    failures += [
        f"{name} holds deleted spam as well as ham; remove it from ham_folders" for name in trash if name in named
    ]
    selectable = set(tree.selectable)
    folders = [f for f in chosen.values() if f.name in selectable and (f.spam or f.name not in trash)]
    lacks_junk = account.spam_folders is None and not any(f.spam for f in folders)
    outgoing = [folder(name, False)._replace(role=Role.SENT) for name in sent if name in selectable - chosen.keys()]
    all_mail = next((folder(name, False) for name in tree.used_as("all") if name in selectable), None)
    folders.sort(key=lambda f: f.role.value)
    return Choice(folders, outgoing, failures, [NO_JUNK] if lacks_junk else [], selectable, all_mail)


def trouble(folder: Folder, mailbox: Mailbox, error: RefusedError) -> str:
    """Why a folder could not be read, and the fix."""
    fix = "see the server's log"
    if mailbox.acting_for and folder.name == "INBOX":
        fix = (
            "Dovecot's ACL plugin gives a master user no rights, so if it is on, "
            "set `plugin { acl_user = %u }` (in Dovecot 2.4, `acl_user = %{user}`)"
        )
    return f"folder {folder.name} cannot be read ({error}); {fix}"


class _Tree:
    def __init__(self, listing: Sequence[Listed]) -> None:
        self.folders = {"INBOX": Listed("INBOX", "INBOX")} | {folder.name: folder for folder in listing}
        self.selectable = [f.name for f in self.folders.values() if not f.attributes & {"noselect", "nonexistent"}]
        self._own = [folder for folder in self.folders.values() if folder.shared_under is None]

    def used_as(self, *uses: str) -> list[str]:
        """By the server's mark, or by a usual name at the top level or under INBOX."""
        return [
            folder.name
            for folder in self._own
            if folder.attributes.intersection(uses)
            or folder_names.use_of(folder.name.removeprefix(f"INBOX{folder.delimiter}")) in uses
        ]

    def doubtful(self) -> list[str]:
        """Those at any depth whose name does not suggest incoming ham, such as Archive/2026/Spam."""
        leaves = {name: name.rpartition(folder.delimiter)[2] for name, folder in self.folders.items()}
        return [
            name
            for name, leaf in leaves.items()
            if folder_names.use_of(leaf) not in (None, "other") or folder_names.may_hold_spam(leaf)
        ]

    def below(self, parents: list[str]) -> list[str]:
        """These folders, and those inside them."""
        prefixes = tuple(name + self.folders[name].delimiter for name in parents if name != "INBOX")
        return list(dict.fromkeys(parents + [name for name in self.folders if name.startswith(prefixes)]))

    def match(self, patterns: Iterable[str], never: set[str]) -> list[str]:
        """A plain name is taken at its word. A pattern skips `never`, and shared namespaces that it does not name."""
        found = []
        for pattern in patterns:
            wanted = unicodedata.normalize("NFC", _canonical(pattern))
            expression = re.compile(".*".join(map(re.escape, wanted.split("*"))))
            for name, folder in self.folders.items():
                allowed = "*" not in wanted or (name not in never and wanted.startswith(folder.shared_under or ""))
                if allowed and expression.fullmatch(unicodedata.normalize("NFC", name)):
                    found.append(name)
        return found

    def lacking(self, patterns: Iterable[str]) -> list[str]:
        return [pattern for pattern in patterns if "*" not in pattern and not self.match([pattern], set())]


def _decoded(name: bytes | str) -> str:
    """Servers list the names of folders that were made behind their backs, such as R&D, without encoding them."""
    if isinstance(name, str):
        return name
    try:
        decoded: str = imap_utf7.decode(name)
        if imap_utf7.encode(decoded) == name:
            return decoded
    except ValueError:
        pass
    return name.decode("utf-8", "replace")


def _canonical(name: str) -> str:
    return "INBOX" if name.upper() == "INBOX" else name  # RFC 9051 section 5.1
