import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.history.outcomes import shown_by_users
from milter_nb.policy.marking import PastVerdict
from milter_nb.sources.imap.roles import Role
from milter_nb.store.lessons import State
from milter_nb.store.votes import Vote
from milter_nb.training import labels, senders
from milter_nb.training.imap.meanings import Sighting, Silence, interpret, is_complaint
from milter_nb.training.labels import Act

JUNK, INBOX, OWN = Role.JUNK, Role.INBOX, Role.OWN
SPAM, HAM = True, False
PASSED, PASSED_NARROWLY = PastVerdict(False, -4.0), PastVerdict(False, 2.9)
TAGGED, TAGGED_NARROWLY = PastVerdict(True, 14.0), PastVerdict(True, 7.5)


def new(role, verdict=None, read=True, **facts):
    return Sighting(role, read, verdict, first_sight=True, **facts)


def moved(source, role, verdict=None, read=True, **facts):
    return Sighting(role, read, verdict, came_from=source, **facts)


def changed(role, verdict=None, read=True, **facts):
    return Sighting(role, read, verdict, **facts)


SIGHTINGS = {
    "old mail in Junk": (new(JUNK, old=True, read=False), Act.FOUND, SPAM),
    "old mail in INBOX": (new(INBOX, old=True), Act.FOUND, HAM),
    "unread in an own folder": (new(OWN, read=False), Act.FOUND, HAM),
    "unread in INBOX": (new(INBOX, PASSED, read=False), Silence.UNREAD),
    "unscored and read": (changed(INBOX), Act.READ, HAM),
    "passed and read": (changed(INBOX, PASSED), Act.LEFT_STANDING, HAM),
    "passed narrowly and read": (changed(INBOX, PASSED_NARROWLY), Act.UNCONFIRMED, HAM),
    "tagged and left": (new(JUNK, TAGGED, read=False), Act.LEFT_STANDING, SPAM),
    "tagged narrowly and unseen": (new(JUNK, TAGGED_NARROWLY, read=False), Silence.CLOSE_CALL),
    "tagged narrowly and looked at": (changed(JUNK, TAGGED_NARROWLY), Act.LEFT_STANDING, SPAM),
    "tagged and opened in INBOX": (changed(INBOX, TAGGED), Silence.TAGGED),
    "tagged, and first seen open in INBOX": (new(INBOX, TAGGED), Silence.TAGGED),
    "tagged, and put in a folder by a rule": (new(OWN, TAGGED, read=False), Silence.TAGGED),
    "rescued between two looks": (new(INBOX, TAGGED, junk_was_passed=True), Act.FOUND, HAM),
    "junked between two looks": (new(JUNK, PASSED), Act.JUNKED, SPAM),
    "rescued to INBOX": (moved(JUNK, INBOX, TAGGED, read=False), Act.RESCUED, HAM),
    "rescued to an own folder": (moved(JUNK, OWN, TAGGED, read=False), Act.RESCUED, HAM),
    "junked": (moved(OWN, JUNK, PASSED, keyword=False), Act.JUNKED, SPAM),
    "a whole folder junked": (moved(OWN, JUNK, in_bulk=True), Act.MOVED, SPAM),
    "junked unread, from the list of messages": (moved(INBOX, JUNK, PASSED, read=False), Act.JUNKED, SPAM),
    "junked unread, with a keyword": (moved(INBOX, JUNK, PASSED, read=False, keyword=True), Act.GUESSED, SPAM),
    "passed, and first seen unread in Junk": (new(JUNK, PASSED, read=False), Act.GUESSED, SPAM),
    "not junk, on unread mail in Junk": (changed(JUNK, TAGGED, read=False, keyword=False), Act.GUESSED, HAM),
    "answered": (changed(INBOX, TAGGED, answered=True), Act.ANSWERED, HAM),
    "answered, in Junk": (new(JUNK, answered=True), Act.FOUND, SPAM),
    "filed": (moved(INBOX, OWN), Act.FILED, HAM),
    "filed against our verdict": (moved(INBOX, OWN, TAGGED), Act.FILED, HAM),
    "filed as we judged it": (moved(INBOX, OWN, PASSED_NARROWLY), Act.TIDIED, HAM),
    "tagged mail archived with all else": (moved(INBOX, OWN, TAGGED, in_bulk=True), Silence.TAGGED),
    "marked as junk": (changed(INBOX, keyword=True), Act.MARKED, SPAM),
    "marked as not junk": (changed(JUNK, keyword=False), Act.MARKED, HAM),
    "marked back": (changed(INBOX, keyword=False, earlier_keyword=True), Act.MARKED, HAM),
    "Thunderbird's own NonJunk, in Junk": (new(JUNK, keyword=False), Act.FOUND, SPAM),
    "Thunderbird's own NonJunk, on download": (changed(INBOX, TAGGED, read=False, keyword=False), Silence.TAGGED),
    "a user's forward": (moved(INBOX, OWN, is_forward=True), Silence.FORWARD),
    "a stranger's forward": (changed(INBOX, PASSED, is_forward=True), Act.LEFT_STANDING, HAM),
    "a forward in Junk": (new(JUNK, is_forward=True), Act.FOUND, SPAM),
    "a forward that is marked": (changed(INBOX, is_forward=True, keyword=True), Act.MARKED, SPAM),
    "passed with exactly 0": (changed(INBOX, PastVerdict(False, 0.0)), Act.LEFT_STANDING, HAM),
    "passed with just over 0": (changed(INBOX, PastVerdict(False, 0.1)), Act.UNCONFIRMED, HAM),
    "tagged with exactly 8": (new(JUNK, PastVerdict(True, 8.0), read=False), Act.LEFT_STANDING, SPAM),
    "in a renamed folder": (changed(JUNK, carried=True), Silence.CARRIED),
    "marked in a renamed folder": (changed(OWN, carried=True, keyword=True), Act.MARKED, SPAM),
    "a whole folder rescued": (moved(JUNK, OWN, in_bulk=True), Act.MOVED, HAM),
    "marked with many others": (changed(INBOX, keyword=True, in_bulk=True), Act.GUESSED, SPAM),
    "first seen marked": (new(INBOX, keyword=True), Act.MARKED, SPAM),
    "marked long ago": (new(INBOX, keyword=True, old=True), Act.FOUND, SPAM),
    "first seen marked in Junk": (new(JUNK, keyword=True), Act.FOUND, SPAM),
    "marked as before": (changed(INBOX, keyword=True, earlier_keyword=True), Act.FOUND, SPAM),
    "not junk, against our verdict": (changed(INBOX, TAGGED, keyword=False), Act.MARKED, HAM),
    "not junk, as we judged it": (changed(INBOX, PASSED, keyword=False), Act.LEFT_STANDING, HAM),
    "not junk, and never scored": (changed(INBOX, keyword=False), Act.READ, HAM),
    "junked and read, with a keyword": (moved(INBOX, JUNK, keyword=True), Act.JUNKED, SPAM),
    "junked unread, with an old keyword": (moved(INBOX, JUNK, read=False, keyword=True, earlier_keyword=True), Act.JUNKED, SPAM),
    "put straight back, unread": (moved(INBOX, JUNK, read=False, is_straight_back=True), Act.GUESSED, SPAM),
    "rescued unread, with a keyword": (moved(JUNK, INBOX, read=False, keyword=True), Act.RESCUED, HAM),
    "moved between Junk folders": (moved(JUNK, JUNK, PASSED), Act.FOUND, SPAM),
    "filed by another filter": (new(JUNK, PASSED, has_spam_tag=True), Act.FILED_BY_OTHER, SPAM),
    "tagged by both": (new(JUNK, TAGGED, has_spam_tag=True), Act.LEFT_STANDING, SPAM),
    "tagged, and first seen read in an own folder": (new(OWN, TAGGED), Act.FOUND, HAM),
    "tagged, and later read in an own folder": (changed(OWN, TAGGED), Silence.TAGGED),
    "tagged, and first seen read with not junk": (new(INBOX, TAGGED, keyword=False), Act.FOUND, HAM),
    "tagged, and moved back to INBOX": (moved(OWN, INBOX, TAGGED), Silence.TAGGED),
    "tagged and unread, while Junk was passed": (new(INBOX, TAGGED, read=False, junk_was_passed=True), Silence.TAGGED),
    "the same in an own folder": (new(OWN, TAGGED, read=False, junk_was_passed=True), Act.FOUND, HAM),
    "tagged and seen before, while Junk was passed": (changed(INBOX, TAGGED, junk_was_passed=True), Silence.TAGGED),
    "moved unread to an own folder": (moved(INBOX, OWN, read=False), Act.FOUND, HAM),
    "archived with all else": (moved(INBOX, OWN, PASSED, in_bulk=True), Act.LEFT_STANDING, HAM),
    "filed after a clear pass": (moved(INBOX, OWN, PASSED), Act.TIDIED, HAM),
    "first seen read in an own folder": (new(OWN), Act.FOUND, HAM),
    "the same after a clear pass": (new(OWN, PASSED), Act.LEFT_STANDING, HAM),
    "the same after a narrow pass": (new(OWN, PASSED_NARROWLY), Act.TIDIED, HAM),
    "read later where a rule put it": (changed(OWN, PASSED_NARROWLY), Act.UNCONFIRMED, HAM),
}  # fmt: skip


@pytest.mark.parametrize("name", SIGHTINGS)
def test_what_a_sighting_means(name):
    sighting, *meaning = SIGHTINGS[name]
    assert interpret(sighting) == (tuple(meaning) if meaning[1:] else meaning[0])


def vote(account, act, spam, when=1.0, identity=b"m", folder=None):
    return Vote(identity, account, folder or ("Junk" if spam else "INBOX"), spam, None, when, act, when, 7)


DECISIONS = {
    "a move beats reading": ([vote("ada", Act.READ, HAM), vote("bob", Act.JUNKED, SPAM)], SPAM, True),
    "ham wins between two acts": ([vote("ada", Act.FILED, HAM), vote("bob", Act.JUNKED, SPAM, 2)], HAM, True),
    "ham wins between two finds": ([vote("ada", Act.FOUND, HAM), vote("bob", Act.FOUND, SPAM)], HAM, False),
    "a find beats our verdict": ([vote("ada", Act.LEFT_STANDING, HAM), vote("bob", Act.FOUND, SPAM)], SPAM, False),
    "learn beats a later find": ([vote("", Act.TAUGHT_IN_BULK, SPAM), vote("ada", Act.READ, HAM, 2)], SPAM, False),
    "learn beats an earlier act": ([vote("", Act.TAUGHT, SPAM, 2), vote("ada", Act.RESCUED, HAM)], SPAM, True),
    "a later act beats learn": ([vote("", Act.TAUGHT, HAM), vote("ada", Act.JUNKED, SPAM, 2)], SPAM, True),
    "later tidying does not": ([vote("", Act.TAUGHT, SPAM), vote("ada", Act.TIDIED, HAM, 2)], SPAM, True),
    "learn agrees with an act": ([vote("", Act.TAUGHT_IN_BULK, HAM, 2), vote("ada", Act.RESCUED, HAM)], HAM, True),
    "an act at the same time does not": ([vote("", Act.TAUGHT, SPAM), vote("ada", Act.RESCUED, HAM)], SPAM, True),
    "an overruled act is no choice": ([vote("", Act.TAUGHT_IN_BULK, SPAM, 2), vote("ada", Act.RESCUED, HAM)], SPAM, False),
    "only later acts contend": (
        [vote("", Act.TAUGHT, HAM, 2), vote("ada", Act.RESCUED, HAM), vote("bob", Act.JUNKED, SPAM, 3)], SPAM, True,
    ),
    "learn for an account is that account's": ([vote("bob", Act.TAUGHT, SPAM, 2), vote("ada", Act.RESCUED, HAM)], HAM, True),
}  # fmt: skip


@pytest.mark.parametrize("name", DECISIONS)
def test_what_votes_come_to(name):
    votes, spam, deliberate = DECISIONS[name]
    assert (labels.decide(votes).spam, labels.decide(votes).deliberate) == (spam, deliberate)


@pytest.mark.parametrize(
    ("old", "later", "result"),
    [
        ((Act.READ, HAM), (Act.JUNKED, SPAM), (Act.JUNKED, SPAM)),
        ((Act.RESCUED, HAM), (Act.TIDIED, HAM), (Act.RESCUED, HAM)),
        ((Act.MARKED, HAM), (Act.FOUND, SPAM), (Act.MARKED, HAM)),
        ((Act.FOUND, SPAM), (Act.READ, HAM), (Act.FOUND, SPAM)),
        ((Act.DELETED, HAM), (Act.READ, HAM), (Act.READ, HAM)),
        ((Act.TAUGHT, SPAM), (Act.TAUGHT_IN_BULK, SPAM), (Act.TAUGHT, SPAM)),
        ((Act.FOUND, SPAM), (Act.TAUGHT_IN_BULK, SPAM), (Act.TAUGHT_IN_BULK, SPAM)),
        ((Act.FILED, HAM), (Act.RESCUED, HAM), (Act.RESCUED, HAM)),
        ((Act.LEFT_STANDING, HAM), (Act.READ, HAM), (Act.READ, HAM)),
        ((Act.READ, HAM), (Act.FOUND, HAM), (Act.READ, HAM)),
        ((Act.READ, HAM), (Act.DELETED, HAM), (Act.DELETED, HAM)),
        ((Act.RETRACTED, SPAM), (Act.READ, HAM), (Act.READ, HAM)),
        ((Act.JUNKED, SPAM), (Act.FILED, HAM), (Act.JUNKED, SPAM)),
        ((Act.JUNKED, SPAM), (Act.RESCUED, HAM), (Act.RESCUED, HAM)),
        ((Act.MOVED, SPAM), (Act.FILED, HAM), (Act.FILED, HAM)),
        ((Act.FOUND, SPAM), (Act.FOUND, HAM), (Act.FOUND, HAM)),
        ((Act.FILED_BY_OTHER, SPAM), (Act.FOUND, HAM), (Act.FOUND, HAM)),
        ((Act.LEFT_STANDING, SPAM), (Act.FOUND, HAM), (Act.LEFT_STANDING, SPAM)),
        ((Act.FOUND, HAM), (Act.FOUND, SPAM), (Act.FOUND, HAM)),
    ],
)
def test_what_a_second_act_does_to_an_accounts_vote(old, later, result):
    updated = labels.updated_vote(vote("ada", *old), vote("ada", *later, 2))
    assert (updated.act, updated.spam) == result


@pytest.mark.parametrize(
    ("act", "days", "undone"),
    [(Act.READ, 1, True), (Act.READ, 6.9, True), (Act.READ, 7.1, False), (Act.FILED, 1, False), (Act.FOUND, 1, False)],
)
def test_only_a_soon_deletion_undoes_and_only_reading(act, days, undone):
    assert labels.is_undone_by_deletion(vote("ada", act, HAM, 1e9), 1e9 + days * 86400) == undone


VOTES = st.dictionaries(
    st.sampled_from(["", "ada", "bob", "carol"]),
    st.tuples(st.sampled_from(Act), st.booleans(), st.integers(1, 3)),
    min_size=1,
).map(lambda drawn: [vote(account, *rest) for account, rest in drawn.items()])


@given(VOTES, st.randoms())
def test_a_label_does_not_depend_on_the_order_of_the_votes_and_a_deliberate_one_counts(votes, chance):
    label = labels.decide(votes)

    assert labels.decide(chance.sample(votes, len(votes))) == label
    if any(labels.worth(each).deliberate for each in votes):
        assert label.state is State.COUNTS


def test_whoever_keeps_a_senders_mail_is_defended_but_one_message_is_not_keeping():
    junked = [vote("bob", Act.JUNKED, SPAM, identity=bytes([n])) for n in range(3)]
    kept = [vote("ada", Act.UNCONFIRMED, HAM, identity=bytes([n])) for n in range(2)]

    defence = senders.defend(junked + kept)

    assert (defence.defended, {each.act for each in defence.revised}) == ([b"\0", b"\1"], {Act.KEPT})
    assert senders.defend(junked + kept[:1]) == ([], [])


def test_someone_who_has_come_to_junk_a_sender_no_longer_keeps_it():
    read = [vote("ada", Act.READ, HAM, identity=bytes([n])) for n in range(5)]
    junked = [vote(name, Act.JUNKED, SPAM, 2, b"last") for name in ("ada", "bob")]
    assert senders.defend(read + junked) == ([], [])


def test_a_vote_keeps_its_first_time_and_follows_its_folder_unless_it_was_given_to_learn():
    def updated(old, new):
        found = labels.updated_vote(vote("ada", old, HAM, 1, folder="old"), vote("ada", new, HAM, 2, folder="new"))
        return found.cast_at, found.acted_at, found.folder

    assert updated(Act.READ, Act.FILED) == (1, 2, "new")
    assert updated(Act.READ, Act.LEFT_STANDING) == (1, 1, "new")
    assert updated(Act.TAUGHT, Act.READ) == (1, 1, "old")


def test_a_folder_that_the_settings_give_another_meaning_changes_only_a_presumed_vote():
    spam, news = vote("ada", Act.FOUND, SPAM, folder="A"), vote("ada", Act.FOUND, HAM)._replace(category="news")
    olds = [vote("ada", act, HAM, folder="A") for act in (Act.FOUND, Act.FILED)]

    assert [labels.updated_vote(old, spam).spam for old in olds] == [SPAM, HAM]
    assert labels.updated_vote(vote("ada", Act.READ, HAM, folder="A"), news) == news


def test_a_label_is_that_of_the_first_of_the_strongest_votes_and_a_category_beats_none():
    first, later = vote("bob", Act.GUESSED, SPAM, 1), vote("ada", Act.FOUND, SPAM, 2)

    assert labels.decide([later, first]) == (SPAM, None, "bob", "Junk", False, State.COUNTS, True)
    assert labels.decide([later._replace(category="phish"), first]).category == "phish"
    assert labels.decide([vote("ada", Act.LEFT_STANDING, HAM)]).state is State.SETTLING


def test_a_later_act_overrules_the_category_of_learn_only_with_another():
    taught, filed = vote("", Act.TAUGHT, HAM)._replace(category="news"), vote("ada", Act.FILED, HAM, 2)
    found = [labels.decide([taught, filed._replace(category=name)]) for name in (None, "news", "work")]
    assert [(each.category, each.account) for each in found] == [("news", ""), ("news", ""), ("work", "ada")]


@pytest.mark.parametrize(
    ("sighting", "expected"),
    [
        (moved(INBOX, JUNK, read=False), True),
        (new(JUNK), True),
        (new(JUNK, read=False), False),
        (new(JUNK, keyword=True), False),
        (new(JUNK, TAGGED), False),
        (moved(JUNK, INBOX), False),
    ],
)
def test_only_a_person_who_calls_mail_spam_complains(sighting, expected):
    assert is_complaint(interpret(sighting), sighting) == expected


@pytest.mark.parametrize(
    ("act", "spam", "was_filed_as_spam", "expected"),
    [
        (Act.JUNKED, SPAM, True, SPAM),
        (Act.RESCUED, HAM, True, HAM),
        (Act.FOUND, SPAM, False, SPAM),
        (Act.GUESSED, SPAM, False, SPAM),
        (Act.FOUND, SPAM, True, None),
        (Act.READ, HAM, True, None),
        (Act.DELETED, HAM, True, None),
    ],
)
def test_mail_shows_a_choice_only_if_somebody_put_it_somewhere(act, spam, was_filed_as_spam, expected):
    assert shown_by_users([vote("ada", act, spam)], was_filed_as_spam=was_filed_as_spam) == expected


@pytest.mark.parametrize(
    ("act", "spam", "site_disagrees", "expected"),
    [
        (Act.UNCONFIRMED, HAM, False, False),
        (Act.READ, HAM, False, True),
        (Act.READ, HAM, True, False),
        (Act.FOUND, SPAM, True, True),
        (Act.TAUGHT_IN_BULK, HAM, True, True),
    ],
)
def test_what_teaches_a_personal_model(act, spam, site_disagrees, expected):
    assert labels.counts_personally(vote("ada", act, spam), site_disagrees) == expected


def test_the_manual_has_the_same_table():
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    rows = re.findall(r"^\| (.*?) \|.*\| (\d) \| (Yes|No) \|$", page, re.MULTILINE)
    assert {act: (int(rank), chosen == "Yes") for act, rank, chosen in rows} == {
        act.value: (worth.rank, worth.deliberate) for act, worth in labels.ACTS.items()
    }
