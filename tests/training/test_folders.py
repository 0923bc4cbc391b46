import pytest

from milter_nb.config.settings import Account, Settings
from milter_nb.training.imap.connection import Mailbox
from milter_nb.training.imap.folders import Folder, choose

GMAIL = {
    "INBOX": "", "Work": "", "[Gmail]": "Noselect", "[Gmail]/Alle Nachrichten": "All", "[Gmail]/Wichtig": "Important",
    "[Gmail]/Markiert": "Flagged", "[Gmail]/Werbung": "Junk", "[Gmail]/Papierkorb": "Trash", "[Gmail]/Gesendet": "Sent",
}  # fmt: skip
EXCHANGE = dict.fromkeys(["Inbox", "Work", "Junk Email", "Deleted Items", "Sent Items", "Drafts"], "")


def chosen(folders, **account):
    listing = [([b"\\" + flag.encode()] if flag else [], b"/", name) for name, flag in folders.items()]
    return choose(listing, Mailbox("ada", Account("host", "ada", **account)), Settings())


@pytest.mark.parametrize(("server", "junk"), [(GMAIL, "[Gmail]/Werbung"), (EXCHANGE, "Junk Email")])
def test_a_pattern_takes_only_the_folders_that_hold_sorted_ham(server, junk):
    expected = [Folder(junk, True), Folder("INBOX", False, inbox=True), Folder("Work", False)]
    assert chosen(server, ham_folders=("*",)) == (expected, [])


def test_all_mail_may_be_named_and_is_treated_as_an_inbox():
    name = "[Gmail]/Alle Nachrichten"
    assert chosen(GMAIL, ham_folders=(name,)).folders[-1] == Folder(name, False, inbox=True)


def test_the_trash_is_refused_as_ham():
    folders, problems = chosen(EXCHANGE, ham_folders=("Deleted Items",))
    assert (folders, len(problems)) == ([Folder("Junk Email", True)], 1)
