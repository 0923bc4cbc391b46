"""Who can end a correspondent's trust, and what never earns it."""

import pytest

from milter_nb.demo import sample
from milter_nb.mail.outgoing import outgoing
from tests.support.dns import NameServer, signed
from tests.support.mail import attached, bounce, message, multipart, part, sent, spam_from, with_verdict
from tests.support.site import HAM

JUNK, JO = "Rubbish", "jo@client.example"


def from_jo(number, proven=True):
    raw = spam_from(JO) + b"Number %d\n" % number
    return signed(raw, "client.example") if proven else raw


@pytest.fixture
def users(dovecot):
    return [dovecot.user() for _ in range(3)]


@pytest.fixture
def ada(users):
    return users[0]


@pytest.fixture
def site(site, users, ada, start):
    site.configure(imap={"accounts": [user.account for user in users]}, dns={"servers": [start(NameServer()).address]})
    ada.put("Sent", sent("quote", JO), days_ago=1)
    site.train_on_sample().run("train")
    return site


def junk(site, user, raw):
    user.put(JUNK, with_verdict(raw, 1))
    site.run("train")


def rule(site, raw=None):
    return site.classify([raw or from_jo(99)])[0].get("rule")


def test_it_takes_a_second_account(site, users):
    junk(site, users[1], from_jo(1))
    junk(site, users[1], from_jo(2))
    assert rule(site) == "correspondent"
    junk(site, users[2], from_jo(3))
    assert rule(site) is None


def test_whoever_wrote_to_them_can_end_it_and_a_rescue_restores_it(site, ada):
    junk(site, ada, from_jo(1))
    assert rule(site) is None
    ada.move(JUNK, "INBOX")
    site.run("train")
    site.configure(thresholds={"tag": -100})  # the rescue has also taught the model
    assert rule(site) == "correspondent"


def test_rescuing_a_forward_takes_back_the_complaint_about_what_is_inside(site, ada):
    ada.put(JUNK, message(multipart(part("Is this real?"), attached(from_jo(1))), "Fwd: this", "bob@example.org"))
    site.run("train")
    assert rule(site, from_jo(99, proven=False)) is None

    ada.move(JUNK, "INBOX")
    site.run("train")

    assert rule(site, from_jo(99, proven=False)) == "unproven correspondent"


def test_the_administrator_can_end_it(site):
    site.teach(spam=from_jo(1))
    assert rule(site) is None


def test_a_junked_forgery_ends_only_the_trust_in_unproven_mail(site, ada):
    junk(site, ada, from_jo(1, proven=False))
    assert (rule(site), rule(site, from_jo(2, proven=False))) == ("correspondent", None)


def test_a_mail_programs_guess_ends_nothing(site, ada):
    ada.put(JUNK, with_verdict(from_jo(1), 1), flags=["Junk"])
    site.run("train")
    assert rule(site) == "correspondent"


def test_answering_a_spam_and_junking_it_between_two_runs_leaves_no_trust(site, ada):
    spam = signed(spam_from("eve@evil.example"), "evil.example")
    ada.put("Sent", sent("angry", "eve@evil.example"))
    junk(site, ada, spam)
    assert rule(site, spam) is None


def test_distrust_outlasts_its_lesson(site, ada):
    ada.put(JUNK, with_verdict(from_jo(1), 1), days_ago=0.5)
    site.run("train")
    ada.put(JUNK, *map(sample.spam, range(100, 250)))
    site.configure(training={"max_lessons": 200})
    site.run("train")
    assert (site.label(from_jo(1)), rule(site)) == (None, None)


def test_forgotten_sent_mail_does_not_come_back_when_its_folder_is_renamed(site, ada):
    site.run("forget", "--account", ada.name)
    ada.imap.rename_folder("Sent", "Sent Items")
    site.run("train")
    assert rule(site) is None


def test_a_list_earns_nothing_and_a_post_to_it_cannot_bounce(site, ada):
    fields = "To: talk@lists.example\nList-Id: <talk.lists.example>\nList-Post: <mailto:talk@lists.example>\n"
    ada.put("Sent", sent("post", "talk@lists.example"))
    ada.put("INBOX", fields.encode() + HAM)
    site.run("train")

    assert rule(site, signed(spam_from("Eve via Talk <talk@lists.example>", fields), "lists.example")) is None
    assert rule(site, bounce("post@example.org", "talk@lists.example")) is None
    assert rule(site, bounce("quote@example.org", JO)) == "bounce of our mail"


def test_an_old_message_cannot_bounce(site, ada):
    ada.put("Sent", sent("old", JO), days_ago=22)
    site.run("train")
    assert rule(site, bounce("old@example.org", JO)) is None


@pytest.mark.parametrize(
    ("more", "subject", "text", "earns_trust"),
    [
        ("", "Re: Offer", "Please unsubscribe me.", False),
        ("", "REMOVE", "", False),
        ("", "Re: Offer", "Take me off your list", False),
        ("", "Declined: Webinar", "", False),
        ("Resent-From: ada@example.org\n", "Minutes", "Hello", False),
        ("", "Re: Offer", "Yes, please send two.\n\n> To unsubscribe, click here", True),
        ("", "Remove the old fence on Monday?", "Or would Tuesday suit you better?", True),
    ],
)
def test_what_earns_trust(more, subject, text, earns_trust):
    raw = f"From: ada@example.org\nTo: {JO}\n{more}Subject: {subject}\n\n{text}\n".encode()
    assert (outgoing(raw) is not None) == earns_trust


@pytest.mark.parametrize(
    ("to", "author"),
    [
        ("<'carl@host.example'>", "carl@host.example"),
        ("carl@bücher.example", "carl@xn--bcher-kva.example"),
        ("carl@host.example, " + ",\n ".join(f"member{n}@club.example" for n in range(3000)), "carl@host.example"),
    ],
    ids=["quoted", "Unicode", "a long list"],
)
def test_a_reply_is_spared_however_we_wrote_the_address(site, to, author):
    site.run("learn", "--sent", site.folder([sent("odd", to)]))
    assert rule(site, spam_from(author, "In-Reply-To: <odd@example.org>\n")) == "reply to our mail"


def test_a_freemail_domain_is_never_ours(site):
    raw = sent("private", "kim@gmail.com").replace(b"From: ada@example.org", b"From: ada@gmail.com")
    site.run("learn", "--sent", site.folder([raw]))
    assert rule(site, spam_from("kim@gmail.com", "In-Reply-To: <private@example.org>\n")) == "reply to our mail"


def test_a_forged_correspondent_is_tagged_at_any_threshold(site):
    site.configure(thresholds={"tag": 10})
    site.learn(spam=[spam_from(f"x@junk{n}.example") + b"%d" % n for n in range(10)])
    (found,) = site.classify([from_jo(1, proven=False)])
    assert (found["verdict"], found["rule"]) == ("spam", "unproven correspondent")
