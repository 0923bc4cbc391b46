"""Who sent it. Each test compares messages that say the same."""

import email

import pytest

from milter_nb.demo import sample
from milter_nb.mail.trace import NAME_UNKNOWN
from tests.support import senders
from tests.support.dns import NameServer, signed
from tests.support.mail import html, message, received, sent, text_of
from tests.support.mta import Postfix, SendmailWithClients
from tests.support.processes import eventually, free_port
from tests.support.senders import address_of, nameless, send, unsigned, well_run, with_from
from tests.support.site import HAM, Site

RELAY = "203.0.113.25"
NO_NAME, WELL_RUN = "the client has no name", "a well-run sender whom nobody here has junked"
GOOD_RECORD = "the client's organisation has sent good mail here"
NEW_PLACE = "a known sender arrives unproven from somewhere new"


@pytest.fixture(scope="module")
def names():
    with NameServer() as server:
        yield server


def new_office(names, lessons=None, **settings):
    site = Site(dns={"servers": [names.address]}, **settings)
    site.learn(**lessons or senders.lessons())
    return site


@pytest.fixture(scope="module")
def office(names):
    with new_office(names, milter={"relays": [RELAY]}) as site:
        site.run(
            "learn", "--sent", site.folder([with_from(sent("a", "jo@client.example"), "Ada Byron <ada@home.example>")])
        )
        site.serve()
        yield site


def offer(author="news@shop.example"):
    """It reads a little like spam."""
    return message("This exclusive offer ends soon. Order now to save on trowels, twine and pots.", "Trowels", author)


WHOLE_OFFER = b"To: ada@example.test\n" + offer()


def clues(site, raw):
    """What origin gave, in points. The low threshold has every claim checked."""
    tag = site.options.get("thresholds", {}).get("tag", 5)
    site.configure(thresholds={"tag": site.scores([signed_nowhere(raw)])[0] - 0.01})
    found = site.explain(raw)
    site.configure(thresholds={"tag": tag})
    assert sum(part["weight"] for part in found["parts"]) == pytest.approx(found["score"], abs=1e-3)
    return {part["text"]: part["weight"] for part in found["parts"] if part["where"] == "origin"}


def signed_nowhere(raw):
    return raw.replace(b" bh=", b" bh=A")


def score(answer):
    return float(answer.headers["X-Spam-Score"])


def test_the_same_words_are_spam_from_a_nameless_client_and_good_from_a_well_run_one(office):
    bad, good = send(office, nameless(offer())), send(office, well_run(offer()))

    assert (bad.headers.get("X-Spam-Flag"), good.headers.get("X-Spam-Flag")) == ("YES", None)
    assert bad.headers["X-Milter-NB-Origin"].startswith(f"for spam: {NO_NAME}")
    assert f"for ham: {WELL_RUN}" in good.headers["X-Milter-NB-Origin"]
    assert f"{NO_NAME}  (origin)" in office.run("explain", office.folder([nameless(offer())]))
    eventually(lambda: f"; {NO_NAME}" in office.attempt("history", "--since", "1d").out)


@pytest.mark.parametrize(
    "stored",
    [nameless(offer()), unsigned(offer()), well_run(offer()), received(offer(), "192.0.2.7", "a.example", "b.example")],
    ids=["nameless", "unsigned", "well run", "foreign HELO"],
)
def test_the_daemon_and_stored_mail_give_one_score_and_so_does_a_relay(office, stored):
    relayed = received(stored, RELAY, "mx2.example.org")
    expected = office.scores([stored])[0]

    assert office.scores([relayed])[0] == expected
    assert score(send(office, stored)) == score(send(office, relayed)) == pytest.approx(expected, abs=0.11)


def test_nothing_that_a_sender_writes_helps(office):
    plain, fine = offer("staff1@firm1.example"), well_run(offer("staff1@firm1.example"))
    dressed = [
        signed_nowhere(signed(plain, "firm1.example")),
        signed(plain, "firm1.example", selector=b"missing"),
        b"Authentication-Results: mx.example.org; dkim=pass\nX-Milter-NB-Origin: for ham: its sender is proven\n"
        + plain,
        fine.partition(b"DKIM")[0] + plain,
    ]
    for arrive in (nameless, lambda raw: unsigned(raw, "host.example")):
        assert min(score(send(office, arrive(raw))) for raw in dressed) >= score(send(office, arrive(plain))) >= 5
    assert score(send(office, nameless(plain), helo="mail.firm1.example")) == score(send(office, nameless(plain)))
    assert ("X-Milter-NB-Origin", 1, "") in send(office, nameless(dressed[2])).changes


def test_an_aligned_spf_pass_serves_as_a_signature_does_but_not_for_our_relay(office, names):
    names.texts["spf.example"] = f"v=spf1 ip6:{address_of('mail.spf.example')} ip4:{RELAY} -all"
    stored = unsigned(offer("news@spf.example"))

    assert score(send(office, stored, "b@spf.example")) == score(send(office, well_run(offer("news@spf.example")))) < 5
    assert score(send(office, stored, "b@other.example")) >= 5
    relayed = received(unsigned(offer("news@spf.example"), "host.example"), RELAY, "mx2.example.org")
    assert score(send(office, relayed, "b@spf.example")) >= 5


def test_dns_is_asked_only_if_the_answer_could_change_the_verdict(office, names):
    send(office, well_run(HAM))
    names.asked.clear()
    plain_spam = message("".join(text_of(sample.spam(n)) for n in range(9)), "Claim your bonus now", "x@new1.example")
    for stored in (well_run(with_from(HAM, "jo@new2.example")), nameless(signed(plain_spam, "new1.example"))):
        send(office, stored, "b@" + senders.domain_in(stored))
    assert names.asked == []

    send(office, well_run(offer("news@new3.example")), "b@new3.example")
    assert names.asked == ["key._domainkey.new3.example"]


@pytest.mark.parametrize(
    ("stored", "is_due"),
    [
        (well_run(offer()), True),
        (well_run(offer(), "out.mailer.example", "mailer.example"), True),
        (well_run(offer("eve@gmail.com")), False),
        (well_run(offer("x@junk1.example")), False),
        (unsigned(offer()), False),
        (nameless(signed(offer(), "shop.example")), False),
        (received(signed(offer(), "shop.example"), "192.0.2.7", "a.example", "b.example"), False),
        (well_run(offer("staff1@firm1.example"), "mail.evil.example", "evil.example"), False),
    ],
    ids=["new", "mailing service", "freemail", "junked", "unsigned", "nameless", "foreign HELO", "forged"],
)
def test_who_gets_the_benefit_of_the_doubt(office, stored, is_due):
    assert (WELL_RUN in clues(office, stored)) == is_due


def test_the_benefit_shrinks_as_the_site_learns_bulk_mail(office, names, start):
    lessons = senders.lessons()
    lessons["ham"] += [well_run(message(html(f"<p>Club news {n}"), "News", f"a@club{n}.example")) for n in range(12)]
    site = start(new_office(names, lessons))

    def benefit(site):
        raw = well_run(offer())
        return clues(site, raw)[WELL_RUN] / clues(site, raw)["its sender is proven"]

    assert benefit(site) < benefit(office) / 2


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (unsigned(offer("bob@example.org"), "host.example"), "it claims one of our domains without proof"),
        (unsigned(offer("bob@home.example"), "host.example"), "it claims one of our domains without proof"),
        (well_run(offer('"Byron, Ada" <ceo@gmail.com>')), "it has a user's name on an outside address"),
        (unsigned(offer("staff1@firm1.example"), "host.example"), NEW_PLACE),
        (unsigned(offer("jo@client.example"), "host.example"), NEW_PLACE),
        (well_run(offer("bob@example.org"), "host.example"), None),
        (well_run(offer("staff1@firm1.example"), "host.example"), None),
        (unsigned(offer("staff1@firm1.example")), None),
        (unsigned(offer("Ada Other <ada@new.example>")), None),
    ],
    ids=range(9),
)
def test_forgery_tells(office, stored, expected):
    told = [
        text for text, points in clues(office, stored).items() if text.startswith(("it ", "a known")) and points > 0.5
    ]

    assert told == [expected] * bool(expected)


def test_reputation_is_learned_for_the_organisation_and_the_network(office):
    def given(address, name):
        return clues(office, received(offer(), address, name))

    assert given("192.0.2.7", "mx9.firm1.example")[GOOD_RECORD] < 0
    assert given("192.0.2.7", "mx9.junk1.example")["the client's organisation has sent spam here"] > 0
    neighbour = address_of("mail.firm1.example").partition("::")[0] + "::99"
    assert given(neighbour, "")["the client's network has sent good mail here"] < 0


@pytest.mark.parametrize("model", [{"origin": False}, {"method": "textbook"}])
def test_it_can_be_turned_off_and_textbook_has_none(names, start, model):
    site = start(new_office(names, model=model))

    assert len(set(site.scores([offer(), nameless(offer()), unsigned(offer()), well_run(offer())]))) == 1


def test_a_client_that_cannot_be_seen_costs_no_good_mail(office):
    alone = office.scores([offer()])[0]

    assert score(send(office, nameless(offer()))) > alone + 1
    for client in ({"peer": "172.17.0.1"}, {"peer": "127.0.0.1"}, {"name": NAME_UNKNOWN}):
        assert score(send(office, nameless(offer()), **client)) == pytest.approx(alone, abs=0.11)


def test_a_site_that_has_never_seen_names_learns_no_penalty(names, start):
    lessons = {
        side: [nameless(raw.partition(b"(UTC)\n")[2]) for raw in raws] for side, raws in senders.lessons().items()
    }
    site = start(new_office(names, lessons))

    assert site.scores([nameless(offer())]) == site.scores([offer()])


@pytest.mark.parametrize("trouble", ["lookups are switched off", "our name server is down"])
def test_a_site_that_stops_seeing_names_checks_before_it_tags(start, trouble):
    names = start(NameServer())
    site = start(new_office(names))
    mild = message("Could we move the exclusive offer to Monday? Order now.", "Trowels", "jo@shop.example")
    alone, without_name = site.scores([mild, received(mild, "192.0.2.7")])
    site.configure(thresholds={"tag": (alone + without_name) / 2})
    site.serve()
    assert "X-Spam-Flag" in send(site, received(mild, "192.0.2.8")).headers

    names.records = {"7.2.0.192.in-addr.arpa": ("PTR", "mx.shop.example."), "mx.shop.example": ("A", "192.0.2.7")}
    names.is_down = trouble == "our name server is down"

    assert "X-Spam-Flag" not in send(site, received(mild, "192.0.2.7")).headers


def test_what_a_relay_has_accepted_is_never_refused(names, start):
    site = start(new_office(names, milter={"relays": [RELAY]}, thresholds={"reject": 6}))
    site.serve()

    assert send(site, nameless(offer())).refusal
    assert send(site, received(nameless(offer()), RELAY, "mx2.example.org")).headers["X-Spam-Flag"] == "YES"


def test_doctor_suggests_a_relay_and_naming_it_mends_the_lessons(new_site, names, dovecot):
    ada, lessons = dovecot.user(), senders.lessons(40)
    for folder, side in (("Rubbish", "spam"), ("INBOX", "ham")):
        ada.put(folder, *(received(raw, RELAY, "gateway.example") for raw in lessons[side]))
    site = new_site(imap={"accounts": [ada.account]})
    site.run("train")
    assert f"note  relays       {RELAY} (gateway.example) passed on 80" in site.attempt("doctor").out
    assert site.explain(lessons["ham"][0])["label"] == "ham"
    assert GOOD_RECORD not in clues(site, unsigned(offer(), "mail.firm1.example"))

    site.configure(milter={"relays": [RELAY]})
    site.run("train")

    assert (
        "relays" in site.attempt("doctor").out,
        GOOD_RECORD in clues(site, unsigned(offer(), "mail.firm1.example")),
    ) == (False, True)


@pytest.mark.parametrize(
    ("xclient", "expected"),
    [
        ("ADDR=192.0.2.7 NAME=[UNAVAILABLE]", f"for spam: {NO_NAME}"),
        ("ADDR=192.0.2.7 NAME=mail.other.example", "for spam: the client's HELO is not its own name"),
        ("ADDR=192.0.2.8 NAME=mail.example.test", WELL_RUN),
        ("ADDR=192.0.2.7 NAME=[TEMPUNAVAIL]", None),
    ],
)
def test_postfix_tells_the_daemon_what_it_writes_for_the_trainer(names, start, xclient, expected):
    site = start(new_office(names, milter={"socket": f"inet:127.0.0.1:{free_port()}"}))
    site.serve()
    mta = start(Postfix()).start(site.settings.milter.socket)

    mta.submit(signed(WHOLE_OFFER, "shop.example"), xclient)

    raw = mta.collect()
    delivered = email.message_from_bytes(raw)
    if expected:
        assert expected in delivered["X-Milter-NB-Origin"]
        assert float(delivered["X-Spam-Score"]) == pytest.approx(site.scores([raw])[0], abs=0.11)
    else:
        assert NO_NAME not in delivered["X-Milter-NB-Origin"]


@pytest.mark.parametrize(
    ("client", "expected"),
    [("192.0.2.7", f"for spam: {NO_NAME}"), ("192.0.2.8", WELL_RUN), ("192.0.2.9", "HELO is not its own name")],
)
def test_sendmail_tells_the_daemon_what_it_writes_for_the_trainer(names, start, client, expected):
    site = start(new_office(names))
    site.serve()
    hosts = {"192.0.2.7": "", "192.0.2.8": "mail.example.test", "192.0.2.9": "mail.other.example"}
    mta = start(SendmailWithClients(hosts)).start(site.settings.milter.socket)

    mta.submit_from(client, signed(WHOLE_OFFER, "shop.example"))

    raw = mta.collect()
    delivered, explained = email.message_from_bytes(raw), site.explain(raw)
    assert expected in delivered["X-Milter-NB-Origin"]
    assert float(delivered["X-Spam-Score"]) == pytest.approx(explained["score"], abs=0.11)
    assert (explained["origin"]["client"], explained["origin"]["name"]) == (client, hosts[client])
