import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.config import values
from milter_nb.demo import sample
from milter_nb.policy.lists import is_listed
from tests.support import senders
from tests.support.mail import received, spam_from
from tests.support.site import Site

LABELS = st.lists(st.text("abcé", min_size=1, max_size=3), min_size=1, max_size=3).map(".".join)


@pytest.mark.parametrize(
    ("entry", "listed", "unlisted"),
    [
        ("*.wave.example", "x@a.b.Wave.example", "x@wave.example"),
        (".wave.example", "x@a.wave.example", "x@newwave.example"),
        ("*@*.wave.example", "x@a.wave.example.", "x@a.wave.example.org"),
        ("*.top", "x@shop.top", "x@laptop"),
        ("@wave.example.", "x@wave.example", "x@a.wave.example"),
        ("bücher.example", "x@xn--bcher-kva.example", "x@bucher.example"),
        ("jo@xn--bcher-kva.example", "Jo@Bücher.example", "al@bücher.example"),
    ],
)
def test_what_an_entry_covers(entry, listed, unlisted):
    assert [is_listed(address, {values.sender(entry)}) for address in (listed, unlisted)] == [True, False]


@given(LABELS, LABELS)
def test_a_wildcard_covers_whatever_is_under_its_domain(under, domain):
    entries = {values.sender(f"*.{domain}")}
    assert is_listed(f"x@{under}.{domain}", entries)
    assert not is_listed(f"x@{domain}", entries)


@pytest.mark.parametrize(
    ("entry", "fix"),
    [
        ("top", "write '*.top'"),
        ("192.0.2.1", "blocked_networks"),
        ("wave..example", "like ada@example.org"),
        ("a@x.example,b@x.example", "one address"),
        ("win*@x.example", "one address"),
        ("jo@*.x.example", "one address"),
    ],
)
def test_an_entry_that_can_never_match_is_an_error(site, entry, fix):
    site.configure(milter={"blocked_senders": [entry]})
    status, _, err = site.attempt("doctor", "--config-only")
    assert (status, fix in err) == (1, True)


def test_a_wildcard_without_quotes_is_explained(site):
    site.config.write_text("milter:\n  blocked_senders:\n    - *.wave.example\n")
    assert "put quotes around" in site.attempt("doctor", "--config-only").err


@pytest.fixture(scope="module")
def office():
    """Two senders without SPF or DKIM, whose good mail has come from one network. Only the first is allowed."""
    with Site(milter={"allowed_senders": ["customer.example"], "blocked_senders": ["*.wave.example"]}) as site:
        lessons = senders.lessons(60)
        for number, domain in enumerate(("customer.example", "stranger.example")):
            lessons["ham"].append(received(senders.with_from(sample.ham(500 + number), f"jo@{domain}"), "192.0.2.10"))
        site.learn(**lessons)
        site.serve()
        yield site


@pytest.mark.parametrize(
    ("author", "client", "status", "rule"),
    [
        ("jo@customer.example", "192.0.2.77", "No", "allowed sender at its usual network"),
        ("jo@customer.example", "198.51.100.10", "Yes", "unproven allowed sender"),
        ("jo@customer.example", "10.0.0.1", "Yes", "unproven allowed sender"),
        ("jo@stranger.example", "192.0.2.10", "Yes", ""),
        ("x@a.wave.example", "192.0.2.10", "Yes", "blocked sender"),
    ],
)
def test_an_allowed_sender_needs_no_proof_from_its_usual_network(office, author, client, status, rule):
    headers = senders.send(office, received(spam_from(author), client)).headers
    assert (headers["X-Spam-Status"].split(",")[0], headers["X-Milter-NB"].endswith(rule)) == (status, True)


def test_a_network_stops_being_usual_once_as_much_spam_has_come_from_it(site):
    site.configure(milter={"allowed_senders": ["customer.example"]})
    site.learn(**senders.lessons(60))
    site.teach(ham=received(senders.with_from(sample.ham(500), "jo@customer.example"), "192.0.2.10"))
    probe = received(spam_from("jo@customer.example"), "192.0.2.10")
    assert site.verdict(probe) == "ham"

    site.teach(spam=received(senders.with_from(sample.spam(500), "jo@customer.example"), "192.0.2.11"))
    assert site.verdict(probe) == "spam"
