"""What real people do with their mail, through Dovecot and with default settings."""

import re

import pytest

from milter_nb.demo import sample
from tests.support.mail import attached, message, multipart, newsletter, part, text_of, with_verdict
from tests.support.site import HAM, SPAM

JUNK = "Rubbish"
PHISH = message(
    "Your parcel is held at customs. Settle the duty at http://customs.example/pay", "Held", "x@ship.example"
)


@pytest.fixture
def site(site, ada, bob):
    site.configure(imap={"accounts": [ada.account, bob.account]})
    site.train_on_sample().run("train")
    return site


def test_a_close_verdict_that_nobody_looked_at_teaches_nothing(site, ada):
    ada.put(JUNK, with_verdict(newsletter(1), 7.5), flags=(), days_ago=9)
    ada.put("INBOX", with_verdict(PHISH, 2.9), days_ago=9)
    site.run("train")
    assert (site.label(newsletter(1)), site.label(PHISH), site.lessons) == (None, None, {"spam": 60, "ham": 60})


@pytest.mark.parametrize("seen_in_junk", [True, False])
@pytest.mark.parametrize("target", ["Receipts", "INBOX"])
def test_any_move_out_of_junk_is_a_rescue(site, ada, target, seen_in_junk):
    ada.put(target)
    ada.put(JUNK, with_verdict(SPAM, 15), days_ago=9)
    if seen_in_junk:
        site.run("train")
    before = site.scores([SPAM])[0]

    ada.move(JUNK, target)
    site.run("train")

    found = site.explain(SPAM)
    assert (found["label"], found["deliberate"], found["doubted"]) == ("ham", seen_in_junk, not seen_in_junk)
    assert found["score"] < before - 3 or not seen_in_junk  # a presumed rescue of such plain spam is doubted


def test_one_rescue_undoes_the_false_positives_that_were_learned(site, ada):
    ada.put(JUNK, *(with_verdict(newsletter(n), 9) for n in range(8)), flags=(), days_ago=9)
    site.run("train")
    assert site.verdict(newsletter(99)) == "spam"

    ada.imap.move(ada.everything_in(JUNK)[-1:], "INBOX")
    site.run("train")

    assert site.scores([newsletter(99)])[0] < 0


def test_own_folders_are_ham(site, ada):
    ada.put("Projects/Shed", HAM, flags=())
    ada.put("Old spam", SPAM)
    site.run("train")
    assert (site.label(HAM), site.label(SPAM)) == ("ham", None)


def test_opening_tagged_spam_is_no_correction(site, ada, bob):
    ada.put("INBOX", with_verdict(SPAM, 12), days_ago=9)
    site.run("train")
    assert site.label(SPAM) is None

    bob.put("INBOX", with_verdict(SPAM, 12))
    site.run("train")
    bob.move("INBOX", JUNK)
    site.run("train")
    assert site.label(SPAM) == "spam"


@pytest.mark.parametrize("raw", [PHISH, with_verdict(PHISH, -1)], ids=["unscored", "passed"])
def test_a_soon_deletion_takes_back_what_reading_taught(site, ada, raw):
    before = site.scores([PHISH])
    ada.put("INBOX", raw, days_ago=3)
    site.run("train")
    assert site.label(PHISH) == "ham"

    ada.move("INBOX", "Trash")
    site.run("train")

    assert (site.label(PHISH), site.scores([PHISH])) == (None, before)


def test_thunderbirds_own_keyword_does_not_make_junk_ham(site, ada):
    ada.put(JUNK, SPAM, flags=["NonJunk"])
    site.run("train")
    assert site.label(SPAM) == "spam"


def test_only_a_later_deliberate_act_overrules_learn(site, ada):
    site.learn(spam=[SPAM])
    ada.put("INBOX", SPAM, days_ago=30)
    site.run("train")
    assert site.label(SPAM) == "spam"

    ada.put("Keep")
    ada.move("INBOX", "Keep")
    site.run("train")
    assert site.label(SPAM) == "ham"


def forward(raw, note="Is this real?", inline=False):
    if inline:
        return message(
            f"{note}\n\n---------- Forwarded message ---------\n{raw.decode()}", "Fwd: Held", "bob@example.org"
        )
    return message(multipart(part(note), attached(raw)), "Fwd: Held", "bob@example.org")


@pytest.mark.parametrize("inline", [False, True])
def test_a_users_question_about_a_phish_is_no_lesson(site, ada, inline):
    ada.put("INBOX", forward(PHISH, inline=inline))
    assert "1 forwarded by a user" in site.run("train")
    assert site.lessons == {"spam": 60, "ham": 60}


@pytest.mark.parametrize("personal", [False, True])
@pytest.mark.parametrize("own_copies", [False, True])
def test_a_newsletter_that_one_keeps_and_another_junks(site, ada, bob, own_copies, personal):
    site.configure(personal={"enabled": personal})
    for user in (ada, bob):
        to = f"To: {user.name}@example.org\n".encode() * own_copies
        user.put("INBOX", *(with_verdict(to + newsletter(n), 0.2) for n in range(3)))
    site.run("train")

    bob.move("INBOX", JUNK)
    site.run("train")

    assert site.verdict(newsletter(4), "--recipient", ada.name) == "ham"
    assert site.verdict(newsletter(4), "--recipient", bob.name) == ("spam" if personal else "ham")


def test_a_keeper_is_defended_in_a_large_store_against_many(site, ada, dovecot):
    junkers = [dovecot.user() for _ in range(4)]
    site.configure(imap={"accounts": [user.account for user in (ada, *junkers)]})
    site.train_on_sample(1100)
    ada.put("INBOX", *(with_verdict(newsletter(n), -3) for n in range(10)), days_ago=9)
    for number, user in enumerate(junkers):
        site.run("train")
        user.put(JUNK, *(with_verdict(newsletter(100 * number + n + 20), -3) for n in range(3)))
    site.run("train")

    assert site.verdict(newsletter(999)) == "ham"


def test_spamassassins_wrapper_stands_for_the_original(site, ada):
    notice = part("Spam detection software has identified this incoming email as possible spam. " * 20)
    wrapper = message(multipart(notice, attached(PHISH, "; x-spam-type=original")), "*****SPAM***** Held")
    ada.put(JUNK, wrapper)
    site.run("train")
    assert (site.label(PHISH), site.label(wrapper), site.lessons["spam"]) == ("spam", "spam", 61)

    ada.move(JUNK, "INBOX")
    site.run("train")
    assert site.label(PHISH) == "ham"


def test_forwarded_spam_teaches_the_attachment_and_not_the_forwarder(site, ada):
    note = "Another one for the filter. Kind regards, Bob, Accounts, http://example.org"
    site.learn(spam=[forward(sample.spam(100 + n), note) for n in range(15)])
    site.learn(spam=[forward(sample.spam(200 + n), note, inline=True) for n in range(15)])
    ada.put(JUNK, forward(PHISH, note))
    site.run("train")

    assert (site.label(sample.spam(100)), site.label(PHISH), site.lessons["spam"]) == ("spam", "spam", 91)
    assert site.verdict(message(note, "Minutes", "bob@example.org")) == "ham"
    ada.move(JUNK, "INBOX")
    site.run("train")
    assert site.label(PHISH) is None


def test_a_spammer_cannot_have_an_attached_ham_learned_in_place_of_the_pitch(site, ada):
    ada.put(JUNK, with_verdict(forward(HAM, text_of(PHISH)), 1))
    site.run("train")
    assert (site.label(HAM), site.lessons["spam"]) == (None, 61)


def test_misfiled_mail_is_doubted_counted_listed_and_left_out_of_the_figures(site, ada):
    ada.put("Archive", *map(sample.ham, range(100, 160)), *map(sample.spam, range(100, 104)))
    site.run("train")

    doubted = site.json("status")["doubted"]
    assert (doubted in (4, 5), site.lessons) == (True, {"spam": 60, "ham": 124})  # a quarter's chance is enough
    assert re.search(f"[45] from {ada.name}", site.run("status"))
    assert site.run("explain", site.folder(map(sample.spam, range(100, 104)))).count("This lesson is doubted") == 4
    figures = site.json("evaluate", "--html", site.dir / "report.html")
    assert [(row["account"], row["folder"]) for row in figures["misfiled"][:4]] == [(ada.name, "Archive")] * 4
    assert figures["thresholds"]["tag"]["ham_lost"]["count"] == 0
    assert f"{ada.name}: Archive" in site.run("evaluate")
    assert f'"Account">{ada.name}<td data-label="Folder">Archive' in (site.dir / "report.html").read_text()
    assert f"{doubted} doubted lessons are left out" in site.run("tune")

    site.teach(ham=sample.spam(100))
    assert not site.explain(sample.spam(100))["doubted"]
