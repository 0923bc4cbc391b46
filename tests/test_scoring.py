import json
import mailbox

import pytest

from milter_nb.demo import sample
from milter_nb.mail.extract import GTUBE
from tests.support.mail import html, message, newsletter
from tests.support.site import HAM, SPAM


def test_unseen_mail_is_sorted_rightly_and_strange_mail_passes(trained):
    spam, ham = ([make(n) for n in range(500, 540)] for make in (sample.spam, sample.ham))

    assert {row["verdict"] for row in trained.classify(spam)} == {"spam"}
    assert {row["verdict"] for row in trained.classify([*ham, message(""), message("Ŋarrindjeri 時計")])} == {"ham"}


@pytest.mark.parametrize(
    ("spam", "ham"),
    [("今天特价名牌手表免费送货上门", "明天下午开会讨论项目的进度"), ("ลดราคานาฬิกาส่งฟรีวันนี้", "พรุ่งนี้ประชุมเรื่องโครงการ")],
)
def test_text_without_spaces_is_learnable(site, spam, ham):
    def turned(text):
        return [message(text[n % len(text) :] + text[: n % len(text)] + str(n)) for n in range(40)]

    site.learn(spam=turned(spam), ham=turned(ham))

    assert [row["verdict"] for row in site.classify([message(spam[2:]), message(ham[2:])])] == ["spam", "ham"]


def test_a_link_and_an_image_are_enough_to_learn(site):
    def picture(host, number):
        body = html(f'<a href="http://{host}/{number}"><img src="http://{host}/{number}.png"></a>')
        return message(body, "", f"news{number}@{host}")

    site.train_on_sample().learn(
        spam=[picture("pills.example", n) for n in range(20)], ham=[picture("album.test", n) for n in range(20)]
    )

    assert (site.verdict(picture("pills.example", 99)), site.verdict(picture("album.test", 99))) == ("spam", "ham")


def test_an_untrained_site_says_what_is_missing_and_still_knows_gtube(site):
    assert site.verdict(SPAM) == "untrained"
    assert site.classify([message(GTUBE.decode())])[0]["score"] == 1000
    assert not site.state.exists()

    site.learn(spam=map(sample.spam, range(30)), ham=map(sample.ham, range(5)))

    row = site.classify([SPAM])[0]
    assert (row["verdict"], row["log_odds"] > 0) == ("untrained", True)
    assert "until 20 more ham are learned" in site.run("status")


def test_every_kind_of_path_gives_the_same_scores_in_order(trained, tmp_path):
    messages = [SPAM, HAM + b"\nFrom here on, it is: plain\nsailing: yes\n", sample.ham(1)]
    box, maildir = mailbox.mbox(tmp_path / "box"), mailbox.Maildir(tmp_path / "maildir")
    maildir.add_folder("Junk").add(SPAM)
    for number, raw in enumerate(messages):
        box.add(raw)
        (tmp_path / "maildir" / "cur" / str(number)).write_bytes(raw)
    box.close()
    (tmp_path / "one").write_bytes(b"\xef\xbb\xbfFrom eve Mon Jan  4 10:00:00 2027\n" + messages[1])
    expected = trained.scores(messages)

    done = trained.execute("classify", "--json", "box", "maildir", "one", "-", input=SPAM.decode(), cwd=tmp_path)

    rows = list(map(json.loads, done.stdout.splitlines()))
    assert [row["score"] for row in rows] == [*expected, *expected, expected[1], expected[0]]
    assert [row["source"] for row in rows[2:4] + rows[6:]] == ["box:3", "maildir/cur/0", "one", "-"]


def test_a_missing_path_is_one_line_and_a_failure(trained):
    status, out, err = trained.attempt("classify", "no\x1b[2Jwhere")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert "no\\x1b[2Jwhere: no such file" in err


@pytest.mark.parametrize("model", [{}, {"method": "textbook"}, {"gaussian_weight": 0.5}])
def test_an_explanation_is_readable_and_adds_up(site, model):
    site.configure(model=model)
    site.train_on_sample()
    raw = SPAM + "Shall we move the review? 時計 \x1b[31m".encode()

    found = site.json("explain", site.folder([raw]))

    assert sum(part["weight"] for part in found["parts"]) == pytest.approx(site.scores([raw])[0], abs=1e-3)
    for side in ("spam", "ham"):
        clues = [part["text"] for part in found["parts"] if part["group"] == side and part["where"] == "text"]
        assert clues
        assert all(word in raw.decode().lower() for clue in clues for word in clue.split())
    assert "\x1b" not in site.run("explain", site.folder([raw]))


def test_an_explanation_says_whether_and_whence_it_was_learned(trained):
    assert "It has not been learned" in trained.run("explain", trained.folder([SPAM]))
    assert f"from the administrator, {trained.dir}" in trained.run("explain", trained.folder([sample.spam(1)]))


def test_a_category_is_named_and_counts_for_its_side(new_site):
    site = new_site(categories={"gazette": {"counts_as": "ham"}, "unused": {"counts_as": "spam"}}).train_on_sample()
    site.run("learn", "--category", f"gazette={site.folder(map(newsletter, range(30)))}")

    rows = site.classify([newsletter(99), HAM, SPAM])
    assert [(row["category"], row["verdict"]) for row in rows] == [("gazette", "ham"), ("ham", "ham"), ("spam", "spam")]

    site.configure(categories={"gazette": {"counts_as": "spam"}})
    assert site.verdict(newsletter(99)) == "spam"
    site.run("learn")
    assert site.lessons == {"spam": 90, "ham": 60}


def test_one_persons_newsletter_is_anothers_spam(new_site):
    site = new_site(personal={"enabled": True, "aliases": {"sales@example.org": "ada"}}).train_on_sample()
    site.learn("--account", "ada", spam=map(newsletter, range(15)), ham=map(sample.ham, range(15)))
    site.learn("--account", "bob", ham=map(newsletter, range(15)))

    def verdict(raw, *names):
        return site.verdict(raw, *[f"--recipient={name}@example.org" for name in names])

    issue = newsletter(99)
    assert [verdict(issue, name) for name in ("ada", "Ada+x", "sales", "bob")] == ["spam", "spam", "spam", "ham"]
    assert verdict(issue, "ada", "bob") == verdict(HAM, "ada") == "ham"
    assert site.scores([issue], "--recipient=carol@example.org") == site.scores([issue])
    explained = site.json("explain", site.folder([issue]), "--recipient=ada")
    assert sum(part["weight"] for part in explained["parts"]) == pytest.approx(explained["score"], abs=1e-3)

    site.run("forget", "--account", "ada")
    assert site.scores([issue], "--recipient=ada@example.org") == site.scores([issue])
