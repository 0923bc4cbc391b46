import pytest

from milter_nb.config.settings import Account, Settings
from milter_nb.sources.imap.folders import NO_JUNK, Listed, choose
from milter_nb.sources.imap.mailboxes import Mailbox

GMAIL = {
    "INBOX": "", "Work": "", "[Gmail]": "noselect", "[Gmail]/Alle Nachrichten": "all", "[Gmail]/Wichtig": "important",
    "[Gmail]/Markiert": "flagged", "[Gmail]/Werbung": "junk", "[Gmail]/Papierkorb": "trash", "[Gmail]/Gesendet": "sent",
}  # fmt: skip
SERVERS = {
    "[Gmail]/Werbung": GMAIL,
    "Junk Email": ["Work", "Junk Email", "Deleted Items", "Sent Items", "Drafts", "Outbox", "Calendar", "Sync Issues/Conflicts", "Sync Issues"],
    "Junk-E-Mail": ["Work", "Junk-E-Mail", "Gelöschte Elemente", "Gesendete Elemente", "Entwürfe", "Postausgang"],
    "INBOX/Spamverdacht": ["Work", "INBOX/Spamverdacht", "INBOX/Papierkorb", "INBOX/Papierkorb/Alt", "Work/Spam 2026"],
    "Courrier indesirable": ["Work", "Courrier indesirable", "Corbeille", "Éléments envoyés"],
    "迷惑メール": ["Work", "迷惑メール", "ゴミ箱", "Public/News", "Public/Spam"],
}  # fmt: skip


def choice(folders, **account):
    marks = folders if isinstance(folders, dict) else dict.fromkeys(folders, "")
    listing = [
        Listed(name, name, "/", frozenset([mark]), "Public/" if name.startswith("Public/") else None)
        for name, mark in marks.items()
    ]
    return choose(listing, Mailbox("ada", Account("host", "ada", **account)), Settings())


def roles(folders, **account):
    return {folder.name: folder.role.name for folder in choice(folders, **account).folders}


@pytest.mark.parametrize("ham_folders", [None, ("*",)])
@pytest.mark.parametrize("junk", SERVERS)
def test_the_ham_folders_are_those_that_hold_a_users_own_incoming_mail(junk, ham_folders):
    assert roles(SERVERS[junk], ham_folders=ham_folders) == {junk: "JUNK", "INBOX": "INBOX", "Work": "OWN"}


def test_all_mail_may_be_named_and_is_treated_as_an_inbox():
    name = "[Gmail]/Alle Nachrichten"
    assert roles(GMAIL, ham_folders=(name,))[name] == "INBOX"


def test_a_public_folder_is_learned_if_it_is_asked_for():
    found = roles(SERVERS["迷惑メール"], spam_folders=("Public/Spam",), ham_folders=("Public/*",))
    assert found == {"Public/Spam": "JUNK", "Public/News": "OWN"}


def test_a_folder_for_rescued_mail_is_ham_and_a_missing_junk_folder_is_reported():
    assert roles(["Not spam"]) == {"INBOX": "INBOX", "Not spam": "OWN"}
    assert choice(["Not spam"]).warnings == [NO_JUNK]


def test_the_trash_is_refused_as_ham():
    assert roles(SERVERS["Junk Email"], ham_folders=("Deleted Items",)) == {"Junk Email": "JUNK"}
    assert len(choice(SERVERS["Junk Email"], ham_folders=("Deleted Items",)).failures) == 1


@pytest.mark.parametrize("name", ["IsSpam", "ConfirmedSpam", "SpamTraining", "learn-isspam", "missedspam", "JUNKMAIL"])
def test_a_folder_that_may_hold_spam_is_never_ham(name):
    assert roles([name]).get(name) != "OWN"


@pytest.mark.parametrize("name", ["NotSpam", "IsNotSpam", "nospam", "Non-Junk", "Junkers"])
def test_unless_its_name_denies_it(name):
    assert roles([name])[name] == "OWN"
