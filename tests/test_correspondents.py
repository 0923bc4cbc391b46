"""Mail that people are waiting for. Every message here reads like spam."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.mail.addresses import addresses
from tests.support.dns import NameServer, signed
from tests.support.mail import attached, bounce, message, multipart, part, sent, spam_from
from tests.support.processes import eventually
from tests.support.site import HAM, Site

REPLY = "In-Reply-To: <quote@example.org>\n"
SPF_CLIENT = "192.0.2.77"


@pytest.fixture(scope="module")
def names():
    with NameServer() as server:
        server.texts["mail.client.example"] = server.texts["evil.example"] = f"v=spf1 ip4:{SPF_CLIENT} -all"
        yield server


@pytest.fixture(scope="module")
def office(names):
    lists = {"allowed_senders": ["bank.example", "boss@pest.example"], "blocked_senders": ["pest.example"]}
    with Site(dns={"servers": [names.address]}, thresholds={"reject": 8}, milter=lists) as site:
        outgoing = [
            sent("quote", '"Doe, Jo" <Jo@client.example>, bob@example.org', "Cc: x@silent.example, y@one.co.uk\n"),
            sent("other", "kim@client.example"),
            sent("away", "pills@evil.example", "Auto-Submitted: auto-replied\n"),
        ]
        assert "noted 2 sent" in site.train_on_sample().run("learn", "--sent", site.folder(outgoing))
        site.serve()
        yield site


def outcome(answer):
    """The verdict, and the rule that the header names."""
    if answer.refusal:
        return "reject", None
    assert float(answer.headers["X-Spam-Score"]) < 10
    return "spam" if "X-Spam-Flag" in answer.headers else "ham", answer.headers["X-Milter-NB"].partition("; ")[2]


REFUSED, UNPROVEN, PROVEN = ("reject", None), ("spam", "unproven correspondent"), ("ham", "correspondent")
JO = spam_from("jo@client.example")
CASES = {
    "a reply": (spam_from("jo@client.example", REPLY), ("ham", "reply to our mail")),
    "a later reply": (spam_from("jo@client.example", "References: <quote@example.org>\n <b@x>\n"), ("ham", "reply to our mail")),
    "a reply to another's message": (spam_from("kim@client.example", REPLY), UNPROVEN),
    "a stranger who cites us": (signed(spam_from("eve@evil.example", REPLY), "evil.example"), REFUSED),
    "a correspondent in the display name": (spam_from('"jo@client.example" <eve@evil.example>', REPLY), REFUSED),
    "two From fields": (b"From: eve@evil.example\n" + signed(JO, "client.example"), REFUSED),
    "our own domain, unproven": (spam_from("bob@example.org", REPLY), REFUSED),
    "our own domain, proven": (signed(spam_from("bob@example.org"), "example.org"), PROVEN),
    "whom a vacation notice answered": (signed(spam_from("pills@evil.example"), "evil.example"), REFUSED),
    "unproven": (JO, UNPROVEN),
    "a forged result": (b"Authentication-Results: mx.example.org; dmarc=pass header.from=client.example\n" + JO, UNPROVEN),
    "signed": (signed(JO, "client.example"), PROVEN),
    "signed by a subdomain, and by others": (signed(signed(JO, "news.client.example"), "esp.example"), PROVEN),
    "signed by another": (signed(JO, "evil.example"), UNPROVEN),
    "signed by a neighbour under a public suffix": (signed(spam_from("y@one.co.uk"), "two.co.uk"), UNPROVEN),
    "changed since it was signed": (signed(JO, "client.example") + b"P.S.\n", UNPROVEN),
    "signed only in part": (signed(JO, "client.example", length=True) + b"P.S.\n", UNPROVEN),
    "allowed": (signed(spam_from("news@bank.example"), "bank.example"), ("ham", "allowed sender")),
    "allowed, unproven": (spam_from("news@bank.example"), ("spam", "unproven allowed sender")),
    "allowed in a blocked domain": (signed(spam_from("boss@pest.example"), "pest.example"), ("ham", "allowed sender")),
    "the same, unproven": (spam_from("boss@pest.example"), REFUSED),
    "a bounce": (bounce("quote@example.org", "jo@client.example"), ("ham", "bounce of our mail")),
    "a bounce about somebody else": (bounce("quote@example.org", "kim@client.example"), REFUSED),
    "a bounce from no mail system": (bounce("quote@example.org", "jo@client.example", "postmaster-deals@evil.example", "mixed"), REFUSED),
    "backscatter": (bounce("forged@example.org", "jo@client.example"), REFUSED),
    "a stranger who attaches our message": (
        message(multipart(part(JO.decode() * 2), attached(b"Message-ID: <quote@example.org>\n\n"))), REFUSED,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_daemon_classify_and_explain_apply_the_same_rule(office, name):
    raw, expected = CASES[name]

    assert outcome(office.send(raw)) == expected

    found = office.explain(raw)
    assert (found["verdict"], office.verdict(raw)) == (expected[0],) * 2
    assert sum(part["weight"] for part in found["parts"]) == pytest.approx(found["score"], abs=1e-3)
    if rule := expected[1]:
        assert (found["rule"], f"; {rule})" in office.log) == (rule, True)


@pytest.mark.parametrize(
    ("sender", "client", "expected"),
    [
        ("b@mail.client.example", SPF_CLIENT, PROVEN),
        ("b@mail.client.example", "192.0.2.1", UNPROVEN),
        ("b@evil.example", SPF_CLIENT, UNPROVEN),
    ],
)
def test_aligned_spf_is_proof(office, sender, client, expected):
    assert outcome(office.send(JO, ["ada@example.org"], sender, peer=client)) == expected


def test_a_bounce_with_an_ordinary_sender_is_none(office):
    for sender in ("eve@evil.example", "postmaster-deals@evil.example"):
        assert outcome(office.send(CASES["a bounce"][0], ["ada@example.org"], sender)) == REFUSED


def test_ordinary_mail_costs_no_dns(office, names):
    names.asked.clear()
    for raw in (
        b"From: jo@client.example\n" + HAM.partition(b"\n")[2],
        spam_from("eve@client.example"),
        CASES["a reply"][0],
    ):
        office.send(signed(raw, "client.example"), ["ada@example.org"], "b@mail.client.example")
    assert names.asked == []


def test_a_long_run_of_blanks_is_checked_like_any_other_body(office):
    raw = signed(JO + b"x x\n", "client.example", canonicalize=(b"relaxed", b"relaxed"))

    assert outcome(office.send(raw.replace(b"\nx x\n", b"\nx" + b" " * 3_000_000 + b"x\n"))) == PROVEN


def test_only_keyed_hashes_are_kept(office):
    # The history names the senders of incoming mail, as a mail log does.
    kept = [path for path in office.state.rglob("*") if path.is_file() and not path.name.startswith("history")]
    disk = b"".join(path.read_bytes() for path in kept)
    assert (b"client.example" in disk.lower(), b"quote@" in disk) == (False, False)


def test_trust_follows_the_sent_folder_and_ends_in_junk_until_we_write_again(new_site, dovecot):
    ada, reply = dovecot.user(), CASES["a reply"][0]
    ada.put("Sent", sent("quote", "jo@client.example"), days_ago=900)
    site = new_site(imap={"accounts": [ada.account]}).train_on_sample()
    site.serve()

    def trained_to(verdict):
        site.run("train")
        return site.verdict(reply) == verdict and eventually(
            lambda: ("X-Spam-Flag" in site.send(reply).headers) == (verdict == "spam")
        )

    assert trained_to("ham")
    assert site.lessons == {"spam": 60, "ham": 60}
    ada.put(
        "Rubbish",
        b"X-Spam-Status: Yes, score=9.9 required=5.0\nX-Milter-NB: model 0\nX-A: b\n" + JO + b"Forged\n",
        days_ago=9,
    )
    assert trained_to("ham")
    ada.put("INBOX", JO, flags=())
    site.run("train")
    ada.move("INBOX", "Rubbish")
    assert trained_to("spam")
    ada.put("Sent", sent("again", "jo@client.example"))
    assert trained_to("ham")

    site.run("forget", "--account", ada.name)
    assert trained_to("spam")


def test_no_sent_folder_is_read_if_none_is_named(site, dovecot):
    ada = dovecot.user()
    ada.put("Sent", sent("quote", "jo@client.example"))
    site.configure(imap={"accounts": [ada.account | {"sent_folders": []}]})
    site.run("train")
    assert site.json("status")["correspondents"] == 0


@pytest.mark.parametrize(
    "field",
    [
        "a@pest.example <a@pest.example>",
        "Shop [Sale] <s@pest.example>",
        "x" * 9000 + " <s@pest.example>",
        '"Shop <s@PEST.example>',
    ],
    ids=range(4),
)
def test_a_blocked_sender_cannot_hide_in_an_odd_from(office, field):
    assert office.classify([message("Lunch?", sender=field)])[0]["rule"] == "blocked sender"


@given(st.text(st.characters(exclude_characters='"\\', codec="utf-8")))
def test_nothing_in_a_quoted_name_is_an_address(name):
    assert addresses(f'"{name}" <Jo@client.example>, b@x (c@y)'.encode()) == ["jo@client.example", "b@x"]
