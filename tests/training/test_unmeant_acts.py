"""Housekeeping, twins, floods and mail programs' guesses, through Dovecot."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.demo import sample
from milter_nb.training import bursts
from tests.support.mail import message, newsletter, text_of, with_verdict
from tests.support.senders import with_from
from tests.support.site import HAM, SPAM

JUNK = "Rubbish"
MISSED, WRONGLY_TAGGED = with_verdict(SPAM, 2), with_verdict(HAM, 9)


@pytest.fixture
def site(site, ada, bob):
    site.configure(imap={"accounts": [ada.account, bob.account]})
    site.train_on_sample().run("train")
    return site


def lesson(site, raw):
    site.run("train")
    found = site.explain(raw)
    return found["label"], bool(found["deliberate"])


def move_first(user, source, target):
    user.imap.move(user.everything_in(source)[:1], target)


@pytest.mark.parametrize("twin", ["delivered twice", "copied"])
@pytest.mark.parametrize("then", ["Junk is emptied", "the twin is archived", "the twin is deleted"])
def test_junking_stands_whatever_becomes_of_a_twin(site, ada, twin, then):
    ada.put("Archive")
    ada.put("INBOX", *[MISSED] * (2 if twin == "delivered twice" else 1))
    if twin == "copied":
        ada.imap.copy(ada.everything_in("INBOX"), "INBOX")
    site.run("train")
    move_first(ada, "INBOX", JUNK)
    assert lesson(site, SPAM) == ("spam", True)

    if then == "the twin is archived":
        ada.move("INBOX", "Archive")
    else:
        ada.empty(JUNK if then == "Junk is emptied" else "INBOX")

    site.run("train")
    assert lesson(site, SPAM) == ("spam", True)


def test_a_rescue_stands_when_it_is_deleted_and_its_twin_stays_in_junk(site, ada):
    ada.put(JUNK, WRONGLY_TAGGED, WRONGLY_TAGGED)
    site.run("train")
    move_first(ada, JUNK, "INBOX")
    site.run("train")

    ada.empty("INBOX")

    site.run("train")
    assert lesson(site, HAM) == ("ham", True)


def test_copying_and_then_deleting_is_a_move(site, ada):
    ada.put(JUNK, WRONGLY_TAGGED)
    site.run("train")
    ada.imap.copy(ada.everything_in(JUNK), "INBOX")
    site.run("train")

    ada.empty(JUNK)

    site.run("train")
    assert lesson(site, HAM) == ("ham", True)


@pytest.mark.parametrize("seed", range(4))
def test_housekeeping_never_changes_a_label(site, ada, seed):
    luck = Random(seed)
    missed = [with_verdict(sample.spam(100 + n), 2) for n in range(3)]
    tagged = [with_verdict(sample.ham(100 + n), 9) for n in range(3)]
    for folder, raws in (("INBOX", missed), (JUNK, tagged)):
        ada.put(folder, *raws)
        ada.put(folder, *luck.sample(raws, 2))
    ada.put("Own")
    site.run("train")
    uids = {folder: ada.everything_in(folder)[:3] for folder in ("INBOX", JUNK)}
    for source, target in (("INBOX", JUNK), (JUNK, "INBOX")):
        ada.everything_in(source)
        ada.imap.move(uids[source], target)
    own = ["Own"]

    def some(folder):
        return [uid for uid in ada.everything_in(folder) if luck.random() < 0.5]

    def purge():
        if uids := some(luck.choice([JUNK, "INBOX", own[-1]])):
            ada.imap.delete_messages(uids)
            ada.imap.expunge()

    def archive():
        if uids := some("INBOX"):
            luck.choice([ada.imap.move, ada.imap.copy])(uids, own[-1])

    def rename():
        ada.everything_in("INBOX")
        own.append(f"Own {len(own)}")
        ada.imap.rename_folder(*own[-2:])

    for act in [lambda: None, *luck.choices([purge, archive, rename], k=8)]:
        act()
        site.run("train")
        assert [site.label(raw) for raw in missed + tagged] == ["spam"] * 3 + ["ham"] * 3


@pytest.mark.parametrize(("count", "deliberate"), [(20, True), (21, False)])
def test_only_a_move_of_a_few_is_deliberate(site, ada, count, deliberate):
    ada.put("INBOX", *(with_verdict(sample.spam(100 + n), 2) for n in range(count)))
    site.run("train")
    ada.move("INBOX", JUNK)
    assert lesson(site, sample.spam(100)) == ("spam", deliberate)


def test_good_mail_that_a_program_puts_into_junk_is_left_out(site, ada):
    ada.put(JUNK, with_verdict(HAM, -5), flags=["Junk"])
    assert lesson(site, HAM) == ("spam", False)
    assert (site.explain(HAM)["doubted"], site.verdict(HAM)) == (True, "ham")


@pytest.mark.parametrize("flags", [(), ("\\Seen", "Junk")])
def test_a_rescue_stands_when_a_program_puts_the_mail_straight_back(site, ada, flags):
    ada.put(JUNK, WRONGLY_TAGGED, flags=())
    site.run("train")
    ada.move(JUNK, "INBOX")
    site.run("train")

    ada.flag("INBOX", *flags)
    ada.move("INBOX", JUNK)

    assert lesson(site, HAM) == ("ham", True)


@pytest.mark.parametrize(("flags", "deliberate"), [(["Junk"], False), (["Junk", "\\Seen"], True)])
def test_a_keyword_is_deliberate_only_on_mail_that_was_read(site, ada, flags, deliberate):
    ada.put("INBOX", MISSED, flags=())
    site.run("train")
    ada.flag("INBOX", *flags)
    assert lesson(site, SPAM) == ("spam", deliberate)


def test_opened_spam_is_not_rescued_because_other_mail_went_through_junk(site, ada):
    ada.put(JUNK, newsletter(1))
    ada.empty(JUNK)
    ada.put("INBOX", with_verdict(SPAM, 12))

    assert lesson(site, SPAM) == (None, False)


def test_answering_confirms_ham(site, ada):
    ada.put("INBOX", with_verdict(HAM, 3))
    assert lesson(site, HAM) == (None, False)
    ada.flag("INBOX", "\\Seen", "\\Answered")
    assert lesson(site, HAM) == ("ham", True)


@pytest.mark.parametrize(("days", "label"), [(13, None), (15, "ham")])
def test_keeping_for_two_weeks_confirms_ham(site, ada, days, label):
    ada.put("INBOX", with_verdict(HAM, 3), days_ago=days)
    assert lesson(site, HAM) == (label, False)


@pytest.mark.parametrize(("senders", "doubted"), [(1, False), (3, True)])
def test_odd_mail_that_is_kept_for_weeks_counts_only_if_its_sender_is_a_usual_one(site, ada, senders, doubted):
    raws = [with_from(newsletter(n), f"editor{n % senders}@gazette.example") for n in range(3)]
    ada.put("INBOX", *(with_verdict(raw, 3) for raw in raws), days_ago=20)
    assert lesson(site, raws[0]) == ("ham", False)
    assert site.explain(raws[0])["doubted"] == doubted


def test_deleting_takes_back_what_keeping_against_others_taught(site, ada, bob):
    ada.put("INBOX", *(with_verdict(newsletter(n), 3) for n in range(2)))
    bob.put(JUNK, with_verdict(newsletter(5), 3))
    assert lesson(site, newsletter(0))[0] == "ham"

    ada.move("INBOX", "Trash")

    assert lesson(site, newsletter(0))[0] is None


def form(text):
    footer = (
        "Sent from the contact page of the joinery at http://joinery.example/contact, where the visitor wrote this."
    )
    return message(f"{text}\n\n{footer}", "New message from your website", "www@joinery.example")


def test_answered_enquiries_keep_coming_through_a_form_that_spam_uses_too(site, ada):
    ada.put("INBOX", *(form(text_of(sample.ham(100 + n))) for n in range(8)), flags=["\\Seen", "\\Answered"])
    ada.put(JUNK, *(with_verdict(form(text_of(sample.spam(100 + n))), 1) for n in range(3)))
    site.run("train")
    assert max(site.scores([form(text_of(sample.ham(200 + n))) for n in range(10)])) < 5


def code(number, wording="Confirm your address to finish signing up"):
    text = f"{wording}. Your verification code is {7919 * number}. If you did not ask for it, ignore this message."
    return message(text, "Your verification code", f"no-reply@service{number}.example")


@pytest.mark.parametrize("spread_over_days", [False, True])
def test_a_junked_flood_counts_for_less_than_the_same_mail_over_weeks(site, ada, spread_over_days):
    site.learn(ham=[code(1000 + n, "Use this to sign in") for n in range(2)])
    for number in range(60):
        ada.put(JUNK, with_verdict(code(number), 1), days_ago=number * spread_over_days)
    site.run("train")

    assert site.lessons["spam"] == 120
    assert site.verdict(code(999, "Confirm your address to sign in")) == ("spam" if spread_over_days else "ham")


@given(st.lists(st.floats(0, 4 * 86400), max_size=200).map(sorted))
def test_no_half_day_of_one_account_counts_for_more_than_the_usual(arrivals):
    shares = bursts.shares(arrivals)
    for start in arrivals:
        within = [share for time, share in zip(arrivals, shares, strict=True) if start <= time <= start + 43_200]
        assert 0 < sum(within) <= bursts.USUAL


def test_junking_outweighs_older_copies_that_were_merely_left(site, ada, bob):
    def pitch(number):
        return message(
            "Our agency can put your website on the first page of every search engine. May I send you our packages?",
            "Your website",
            f"seo{number}@agency{number}.example",
        )

    bob.put("INBOX", *(with_verdict(pitch(n), -1) for n in range(3)), days_ago=9)
    site.run("train")
    before = site.scores([pitch(9)])[0]
    ada.put(JUNK, *(with_verdict(pitch(n), -1) for n in (4, 5)))
    site.run("train")

    assert before < 0 < site.scores([pitch(9)])[0]
