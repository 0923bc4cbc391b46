"""The first day, and what may score 10.0."""

import subprocess
import sys

import pytest
from xxhash import xxh3_64_hexdigest

from milter_nb.demo import sample
from milter_nb.mail import features
from milter_nb.mail.extract import Extract, Reader
from milter_nb.model.recipe import VERSION
from milter_nb.modelfile import starter
from milter_nb.starter import building
from milter_nb.starter.building import Mail, build
from tests.support import senders
from tests.support.mail import message, newsletter, spam_from, text_of
from tests.support.senders import with_from
from tests.support.site import HAM, SPAM

PHISH = message(
    "Dear user, your mailbox has exceeded its storage limit and incoming messages are pending. Click the link below to "
    "verify your account within 24 hours, or it will be deactivated: http://mail-upgrade.example/login",
    "Your mailbox is full",
    "support@mail-upgrade.example",
)
RECEIPT = message(
    "Thank you for your order. Your parcel has been dispatched and should arrive on Thursday. You can track it in your "
    "account. Order number 20418, total 48.00.",
    "Your order is on its way",
    "orders@shop.example",
)


def test_verdicts_start_with_ham_alone_and_never_with_nothing(site):
    assert site.verdict(PHISH) == "untrained"
    site.learn(ham=map(sample.ham, range(24)))
    assert (site.verdict(PHISH), site.json("status")["missing"]) == ("untrained", {"spam": 0, "ham": 1})

    site.learn(ham=map(sample.ham, range(60)))

    assert [site.verdict(raw) for raw in (PHISH, RECEIPT, HAM)] == ["spam", "ham", "ham"]
    assert site.scores([PHISH])[0] < 10
    assert "starter   100% of what the model knows of spam" in site.run("status")


def test_without_the_starter_spam_is_needed_too(site):
    site.configure(model={"starter": False})
    site.learn(ham=map(sample.ham, range(60)))

    status = site.json("status")
    assert (site.verdict(PHISH), status["missing"], status["starter"]) == ("untrained", {"spam": 25, "ham": 0}, None)


def test_the_starter_fades_as_the_site_learns_and_yields_to_it(site):
    site.train_on_sample()
    before = site.json("status")["starter"]

    site.teach(ham=PHISH)

    assert 0 < site.json("status")["starter"]["ham"] < before["ham"] < 1
    assert site.verdict(PHISH + b"Thank you.\n") == "ham"


def test_headers_count_for_little_until_the_site_has_spam_of_its_own(site):
    addressed = b"To: ada@example.org\nUser-Agent: Mutt\n" + with_from(PHISH, "bob@example.org")
    site.learn(ham=[b"User-Agent: Mutt\n" + sample.ham(n) for n in range(60)])

    assert site.verdict(addressed) == "spam"


def test_the_shipped_file_is_small_and_changes_only_with_the_version():
    data = starter.SHIPPED.read_bytes()

    assert len(data) < 3 << 20
    assert (VERSION, xxh3_64_hexdigest(data)) == (4, "00c417ef470e40c6")


def slot_of(word):
    return features.Layout([Extract(word.encode())]).text_slots()[0, 1]


def test_a_starter_keeps_what_senders_share_and_neither_addresses_nor_an_archives_habits():
    def mails(spam, make, name, extra):
        texts = (f"{text_of(make(n))} {extra(n)} write to zebedee@secret.example" for n in range(60))
        return [
            Mail(spam, Reader().extract(message(t, "Hi", f"a@{name}{n // 2}.example"))) for n, t in enumerate(texts)
        ]

    archives = {
        "trap": mails(
            True, sample.spam, "junk", lambda n: "trapfooter " + "twosenders" * (n < 4) + " three" * (n % 20 < 2)
        ),
        "list": mails(False, sample.ham, "firm", lambda n: "bonus patch"),
        "more": mails(True, sample.spam, "junk", lambda n: "twosenders" * (n < 4) + " three" * (n % 20 < 2)),
        "anonymous": [Mail(False, Extract(b"%d signature" % n if n < 3 else b"%d" % n)) for n in range(60)],
    }
    built, is_kept = build(archives), building._worth_keeping(archives)

    words = ["bonus", "three", "twosenders", "trapfooter", "zebedee", "signature"]
    assert [is_kept[slot_of(word)] for word in words] == [True, True, False, False, False, False]
    assert is_kept[built.slots].all()
    assert starter.encode(build(archives)) == starter.encode(built)


def test_anyone_can_build_one_from_their_own_mail(site):
    folders = {side: site.folder(raws) for side, raws in senders.lessons(30).items()}
    command = [sys.executable, "-m", "milter_nb.starter", site.dir / "counts", "--spam", folders["spam"]]
    assert b"give both spam and ham" in subprocess.run(command, capture_output=True).stderr

    subprocess.run([*command, "--ham", folders["ham"]], check=True)

    assert starter._read(site.dir / "counts").counts.any(1).all()


def test_plain_spam_is_safe_to_lose(trained):
    assert trained.scores([message(text_of(SPAM) + text_of(sample.spam(1)))])[0] > 10


def without_the_limit(site, raw):
    found = site.explain(raw)
    held_back = [part["weight"] for part in found["parts"] if "safe to lose" in part["text"]]
    return found["score"], found["score"] - sum(held_back)


@pytest.mark.parametrize("count", [1, 3, 40])
def test_a_template_from_one_place_never_reaches_ten_however_often_it_is_junked(site, count):
    wrapper = " ".join(f"zq{number}x" for number in range(80))
    site.train_on_sample().learn(
        "--account", "bob", spam=[message(f"{wrapper} {n}", "Form", "www@form.example") for n in range(count)]
    )

    score, unlimited = without_the_limit(site, message(f"{wrapper} Are you open?", "Form", "www@form.example"))

    assert score < 10 < unlimited


@pytest.mark.parametrize("word", ["привет{}ж", "時{}計", "żółć{}ę"])
def test_letters_that_no_good_mail_has_never_reach_ten(site, word):
    def written(number, sender):
        return message(" ".join(word.format("аж計ą"[k % 4] * (k // 4)) for k in range(60)) + f" {number}", "a", sender)

    site.train_on_sample().learn(spam=[written(n, f"x@junk{n}.example") for n in range(30)])
    score, unlimited = without_the_limit(site, written(99, "jo@friend.example"))
    assert score < 10 < unlimited

    letters = " ".join(word.format("") + " аж計ą")
    site.learn(ham=[newsletter(n) + letters.encode() for n in range(30)])
    assert site.scores([written(99, "jo@friend.example")])[0] > 10


def test_a_senders_own_junked_mail_does_not_make_the_rest_safe_to_lose(site):
    def through(service, number):
        return senders.well_run(spam_from(f"notices@{service}.example") + b"Invoice %d\n" % number)

    site.learn(**senders.lessons())
    site.learn(spam=[through("pay", 1)])

    same, other = site.scores([through("pay", 2), through("other", 2)])
    assert 5 < same < 10 < other
