import os
import sys
from collections import Counter
from datetime import date, timedelta
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.demo import sample
from milter_nb.mail.extract import GTUBE
from milter_nb.model import recipe
from milter_nb.model.lesson import Lesson
from milter_nb.modelfile import folder as model_folder
from milter_nb.store.database import Access
from milter_nb.store.opening import connect
from milter_nb.training import retention
from tests.support.mail import message, newsletter, with_verdict
from tests.support.site import HAM, SPAM, Site

PROBES = [SPAM, HAM, newsletter(99)]


def test_learning_twice_changes_nothing(new_site):
    site = new_site().train_on_sample()
    model = site.json("status")["model"]

    summary = site.learn(spam=[b"Received: by mx\r\n" + sample.spam(1).replace(b"\n", b"\r\n")])

    assert summary == "learned 0, relabelled 0, already known 1, skipped 0\n"
    assert site.json("status")["model"] == model


@pytest.mark.parametrize("size", [60, 1100], ids=["recompiled", "patched"])
def test_relabelling_and_forgetting_leave_no_trace(new_site, size):
    corrected, reference = new_site().train_on_sample(size), new_site().train_on_sample(size)
    before = corrected.scores(PROBES)

    corrected.teach(spam=newsletter(1))
    assert corrected.verdict(newsletter(1)) == "spam"
    assert "relabelled 1" in corrected.teach(ham=newsletter(1))
    reference.teach(ham=newsletter(1))
    assert corrected.scores(PROBES) == reference.scores(PROBES) != before

    assert corrected.run("forget", corrected.folder([newsletter(1)])) == "forgot 1 lesson\n"
    assert corrected.scores(PROBES) == before


def test_a_correction_to_a_large_model_is_a_small_patch_that_rebuilds_the_same_model(new_site):
    site = new_site().train_on_sample(1100)
    site.teach(spam=newsletter(1))
    scores = site.scores(PROBES)
    site.model.unlink()

    with connect(site.settings, Access.READ) as database:
        sizes = database.run("SELECT LENGTH(data) FROM models ORDER BY position")
    assert len(sizes) == 2
    assert sizes[1][0] < 10_000
    assert site.scores(PROBES) == scores


def test_all_spam_and_then_all_ham_is_the_same_as_both_at_once(new_site, trained):
    site = new_site()
    site.learn(spam=map(sample.spam, range(60)))
    site.learn(ham=map(sample.ham, range(60)))

    assert site.scores(PROBES) == trained.scores(PROBES)


def test_reading_on_several_cores_learns_the_same(site, start):
    folders = ["--spam", site.folder(map(sample.spam, range(200))), "--ham", site.folder(map(sample.ham, range(200)))]
    forking = "import milter_nb.training.local as l; l._FORKING_BYTES = 0; from milter_nb.cli.main import run; run()"
    other = start(Site())
    other.command[:1] = [sys.executable, "-c", forking]

    assert other.execute("learn", *folders).stdout == site.run("learn", *folders)
    assert other.scores(PROBES) == site.scores(PROBES)


def test_only_the_drafts_of_dead_writers_are_swept_up(site):
    site.train_on_sample()
    drafts = [site.model.with_name(f".site.{pid}.new") for pid in (os.getppid(), 2**22 + 1)]
    for draft in drafts:
        draft.touch()

    site.learn(spam=[SPAM])

    assert [draft.exists() for draft in drafts] == [True, False]


def test_odd_files_are_reported_and_the_rest_are_learned(new_site):
    site = new_site()
    spam = site.folder([SPAM, b"", b"\x89PNG\0\0", message(GTUBE.decode()), HAM])
    (spam / "Inner").mkdir()

    summary = site.run("learn", "--spam", spam, "--ham", site.folder([HAM]))

    assert summary.startswith("learned 2, relabelled 0, already known 0, skipped 5 (")
    assert all(why in summary for why in ("empty", "not mail", "GTUBE", "subfolder", "two labels"))
    assert site.label(HAM) == "ham"


def test_a_changed_setting_or_tokenizer_recompiles_by_itself(new_site, monkeypatch):
    site = new_site().train_on_sample()
    before, first = site.scores(PROBES), site.json("status")["model"]["id"]

    site.configure(model={"alpha": 3})
    assert "other settings" in site.run("status")
    assert site.scores(PROBES) != before

    site.configure(model={"alpha": None})
    with monkeypatch.context() as patch:
        patch.setattr(recipe, "VERSION", 0)
        patch.setattr(recipe.Recipe.__new__, "__defaults__", (*recipe.Recipe()[:-1], 0))
        site.run("learn")
    model_folder._installed.cache_clear()
    assert "another release" in site.run("status")
    assert site.scores(PROBES) == before
    site.run("learn")
    assert site.json("status")["model"]["id"] != first


def test_forgetting_by_account_folder_and_date(new_site):
    site = new_site()
    folder = site.folder([sample.spam(1)])
    site.run("learn", "--spam", folder)
    site.learn("--account", "ada", ham=[sample.ham(1), sample.ham(2)])
    site.learn("--account", "bob", ham=[sample.ham(2)])
    today = date.today()

    assert site.run("forget", "--since", today, "--until", today, "--dry-run") == "would forget 3 lessons\n"
    assert site.run("forget", "--until", today - timedelta(1)) == "forgot 0 lessons\n"
    assert site.run("forget", "--account", "Ada").startswith("forgot 1 lesson; 1 more stay")
    assert site.run("forget", "--folder", f"{folder}/") == "forgot 1 lesson\n"
    assert site.lessons == {"spam": 0, "ham": 1}
    assert site.attempt("forget").status == 1


def test_forgetting_an_account_erases_its_text_from_the_disk(site):
    site.train_on_sample().learn("--account", "ada", ham=map(newsletter, range(20)))
    with connect(site.settings, Access.READ) as reader:
        stored = reader.run("SELECT data FROM extracts JOIN votes USING (identity) WHERE account = 'ada'")

        def traces():
            disk = b"".join(path.read_bytes() for path in (site.state / "store").iterdir())
            return sum(data[20:60] in disk for (data,) in stored)

        assert traces() > 15
        site.run("forget", "--account", "ada")
        assert traces() == 0


def test_one_account_cannot_turn_everyones_ham_into_spam(new_site):
    site = new_site()
    for number, name in enumerate(("ada", "bob")):
        mine = range(100 * number, 100 * number + 50)
        site.learn("--account", name, spam=map(sample.spam, mine), ham=map(sample.ham, mine))
    flood = range(1000, 2500)

    site.learn("--account", "mallory", spam=map(sample.ham, flood), ham=map(sample.spam, flood))

    unseen = range(5000, 5050)
    assert Counter(row["verdict"] for row in site.classify(map(sample.ham, unseen))) == {"ham": 50}
    assert Counter(row["verdict"] for row in site.classify(map(sample.spam, unseen))) == {"spam": 50}
    assert "3000 from mallory" in site.run("status")


def test_a_small_newcomer_cannot_have_a_large_honest_account_left_out(site):
    site.learn("--account", "ada", spam=map(sample.spam, range(500)), ham=map(sample.ham, range(500)))
    site.learn("--account", "mallory", spam=map(sample.ham, range(600, 700)), ham=map(sample.spam, range(600, 700)))

    assert site.json("status")["left_out"] == {"mallory": 200}


def test_a_folder_of_spam_that_outnumbers_the_ham_does_not_swamp_it(site):
    site.train_on_sample().learn(ham=map(sample.spam, range(1000, 2500)))

    assert site.json("status")["doubted"] == 1500
    assert (site.verdict(SPAM), site.verdict(HAM)) == ("spam", "ham")


def test_misfiled_mail_that_comes_as_a_patch_is_doubted_too(site):
    site.train_on_sample(1100).learn(ham=[SPAM])
    assert site.explain(SPAM)["doubted"]


def test_patches_give_way_to_a_full_compile_once_they_add_up(site):
    def rows():
        with connect(site.settings, Access.READ) as database:
            return database.run("SELECT COUNT(*) FROM models")[0][0]

    site.train_on_sample(1100)
    counted = [site.learn(ham=map(sample.ham, range(start, start + 20))) and rows() for start in range(2000, 2120, 20)]

    assert counted == [2, 3, 4, 5, 6, 1]


def test_a_newcomers_ham_of_a_new_kind_all_counts(site):
    site.train_on_sample().learn("--account", "ada", ham=map(newsletter, range(200)))
    assert site.json("status")["left_out"] == {}


def test_the_store_is_bounded_without_starving_the_smaller_class(new_site):
    site = new_site(training={"max_lessons": 100})
    site.learn(spam=map(sample.spam, range(30)), ham=map(sample.ham, range(100, 300)))

    assert site.lessons == {"spam": 30, "ham": 70}
    assert (site.label(sample.ham(100)), site.label(sample.ham(299))) == (None, "ham")


@given(st.lists(st.tuples(st.booleans(), st.sampled_from("abc"))), st.integers(2, 40))
def test_retention_fills_the_store_and_no_class_gets_less_than_half_unless_it_has_less(rows, limit):
    lessons = [Lesson(Random(n).randbytes(16), spam, None, n, name) for n, (spam, name) in enumerate(rows)]
    dropped = retention.surplus(lessons, limit)
    kept = Counter(lesson.spam for lesson in lessons if lesson.identity not in dropped)

    assert kept.total() == min(limit, len(lessons))
    assert all(kept[side] >= min(limit // 2, sum(x.spam == side for x in lessons)) for side in (False, True))


@pytest.mark.parametrize(("count", "deliberate"), [(100, True), (101, False)])
def test_over_a_hundred_named_files_were_not_chosen_one_by_one(site, count, deliberate):
    site.run("learn", "--ham", *site.folder(map(sample.ham, range(count))).iterdir())
    assert site.explain(sample.ham(0))["deliberate"] == deliberate


@pytest.mark.parametrize(("days", "is_kept"), [(59, True), (61, False)])
def test_mail_that_teaches_nothing_is_kept_for_sixty_days(site, ada, days, is_kept):
    ada.put("INBOX", with_verdict(HAM, 2))
    site.configure(imap={"accounts": [ada.account]})
    site.run("train")
    with connect(site.settings, Access.WRITE) as database, database.writing():
        database.run("UPDATE lessons SET learned = learned - ?", [days * 86400])

    site.train_on_sample(30)

    assert bool(site.explain(HAM)["lessons"]) == is_kept
