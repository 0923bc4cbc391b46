import pytest

from milter_nb.demo import sample
from tests.support import senders
from tests.support.mail import newsletter


def test_a_wrong_lesson_is_named_and_can_be_undone(new_site, ada):
    site = new_site(imap={"accounts": [ada.account]}).train_on_sample()
    ada.put("INBOX", newsletter(1))
    site.run("train")
    ada.move("INBOX", "Rubbish")
    site.run("train")

    found = site.explain(newsletter(2))
    worst = found["weightiest_lessons"][0]
    assert (found["verdict"], worst["label"], worst["subject"]) == ("spam", "spam", "Allotment Gazette 1")
    assert (worst["account"], worst["folder"], worst["act"]) == (ada.name, "Rubbish", "moved to Junk")
    assert 2 < worst["weight"] < sum(part["weight"] for part in found["parts"] if part["weight"] > 0)
    assert f"{ada.name}, Rubbish: moved to Junk; id {worst['id']}" in site.run("explain", site.folder([newsletter(2)]))

    assert site.run("forget", "--lesson", worst["id"]) == "forgot 1 lesson\n"
    assert site.verdict(newsletter(2)) == "ham"


def test_a_lesson_that_shares_only_its_origin_is_named(site):
    site.learn(**senders.lessons(60))
    site.teach(spam=senders.unsigned(senders.with_from(sample.spam(700), "a@one.example"), "mx.hoster.example"))

    found = site.explain(senders.unsigned(senders.with_from(newsletter(1), "b@two.example"), "mx.hoster.example"))

    by_origin = sum(part["weight"] for part in found["parts"] if "has sent spam here" in part["text"])
    worst = found["weightiest_lessons"][0]
    assert (worst["sender"], worst["weight"]) == ("a@one.example", pytest.approx(by_origin, abs=0.5))
