"""The checks themselves, and what they may cost. What a proof is worth is in test_correspondents.py."""

import base64
import hashlib
import logging
import re
import time
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address

import dns.exception
import dns.resolver
import pytest
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicNumbers
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from dkim.canonicalization import Relaxed, Simple
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.config.values import name_server
from milter_nb.mail import headers
from milter_nb.mail.claims import Claims
from milter_nb.mail.origin import Finding, Proof, origin_of
from milter_nb.mail.trace import Hop
from milter_nb.proof import resolver, signatures
from milter_nb.proof.prover import Check, Inquiry, inquiry_into
from tests.support.dns import NameServer, key_record, signed
from tests.support.mail import attachment, message, multipart, part, spam_from, text_of
from tests.support.processes import children, eventually, memory

JO, CLIENT, ALIGNED = spam_from("jo@client.example"), "192.0.2.77", Finding(Proof.ALIGNED)


@pytest.fixture
def names(start):
    return start(NameServer())


def inquiry(raw, sender="", client="", servers=(), wanted=(ALIGNED,)):
    claims = Claims(raw, headers.split(raw))
    origin = origin_of(*claims, Hop(client, helo="mx.client.example"))
    return inquiry_into(claims, origin, sender, wanted, list(map(name_server, servers)))


def is_proven(names, raw, sender="", client="", seconds=3):
    return inquiry(raw, sender, client, [names.address]).finding(seconds).proof is Proof.ALIGNED


@given(
    st.lists(st.sampled_from([b"a", b" ", b"\t", b"\r\n", b"  ", b"\xff"]), max_size=30).map(b"".join),
    st.booleans(),
    st.integers(1, 9),
    st.sampled_from([b"\n", b"\r\n"]),
)
def test_the_body_is_hashed_as_dkimpy_does_wherever_it_is_cut(body, relaxed, chunk, line_end):
    expected = (Relaxed if relaxed else Simple).canonicalize_body(body + b"\r\n")
    raw = (b"From: a\r\n\r\n" + body + b"\r\n").replace(b"\r\n", line_end)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(signatures, "_CHUNK_BYTES", chunk)
        found = signatures._body_hash(raw, headers.split(raw).body, relaxed)

    assert found == base64.b64encode(hashlib.sha256(expected).digest())


@given(st.integers(0, 700), st.binary(max_size=4), st.integers(0, 9))
def test_a_damaged_signature_never_raises(place, put_in, taken_out):
    raw = signed(JO, "client.example")
    raw = raw[:place] + put_in + raw[place + taken_out :]

    assert len(inquiry(raw).checks) <= 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, True),
        ({"canonicalize": (b"simple", b"simple")}, True),
        ({"canonicalize": (b"relaxed", b"relaxed")}, True),
        ({"signature_algorithm": b"rsa-sha1"}, False),
        ({"length": True}, False),
    ],
)
def test_only_a_sound_signature_is_proof(names, options, expected):
    raw = signed(JO, "client.example", **options)

    assert is_proven(names, raw) == is_proven(names, raw.replace(b"\n", b"\r\n")) == expected
    assert not is_proven(names, raw.replace(b"Subject: Claim", b"Subject: Grab"))


def test_sha1_is_refused_before_anything_is_hashed_or_asked():
    value = headers.all_fields(raw := signed(JO, "client.example"), headers.split(raw))[0][1]
    assert signatures._sound_tags(value)
    assert not signatures._sound_tags(value.replace(b"rsa-sha256", b"rsa-sha1"))


def test_a_signature_that_leaves_out_from_is_no_proof():
    assert inquiry(signed(JO, "client.example")).checks
    assert not inquiry(
        signed(JO, "client.example", include_headers=[b"from", b"subject"]).replace(b"from :", b"to :")
    ).checks


@pytest.mark.parametrize(("fields", "size", "expected"), [(990, 1, 1), (1000, 1, 0), (5, 50_000, 1), (6, 50_000, 0)])
def test_too_many_or_too_long_headers_cannot_be_proven(fields, size, expected):
    raw = (b"X-Filler: %s\n" % (b"x" * size)) * fields + signed(JO, "client.example")
    assert len(inquiry(raw).checks) == expected


def test_four_signatures_are_checked_and_those_of_others_cost_nothing(names):
    raw = signed(JO, "client.example")
    for _ in range(4):
        raw = signed(raw, "other.example")
    assert is_proven(names, raw)
    for count in range(1, 5):
        raw = signed(raw, "client.example", selector=b"missing")
        assert is_proven(names, raw) == (count < 4)


def test_several_authors_cannot_be_proven():
    raw = signed(spam_from("jo@client.example, al@client.example"), "client.example")
    assert inquiry(raw, "b@client.example", CLIENT).checks == []


def test_only_what_is_wanted_is_checked_and_a_proof_ends_the_search(names):
    raw = signed(JO, "client.example")
    assert inquiry(raw, "b@client.example", CLIENT, wanted=[]).checks == []
    assert is_proven(names, raw, "b@client.example", CLIENT)
    assert names.asked == ["key._domainkey.client.example"]


def test_a_broken_key_leaves_spf_its_turn(names):
    names.texts["bad._domainkey.client.example"] = "v=DKIM1; p=AAAA"
    names.texts["client.example"] = f"v=spf1 ip4:{CLIENT} -all"
    assert is_proven(names, signed(JO, "client.example", selector=b"bad"), "b@client.example", CLIENT)


def test_a_proof_stands_though_an_earlier_check_met_silence(names, monkeypatch):
    monkeypatch.setattr(resolver.Resolver, "is_working", lambda *_: False)
    raw = signed(signed(JO, "client.example"), "client.example", selector=b"silent")
    assert inquiry(raw, servers=[names.address]).finding(0.6) == Finding(Proof.ALIGNED)


@pytest.mark.parametrize(
    ("client", "forward", "expected"),
    [
        (CLIENT, ("A", CLIENT), True),
        (CLIENT, ("A", "192.0.2.1"), False),
        ("2001:db8::7", ("AAAA", "2001:db8::7"), True),
    ],
)
def test_a_name_counts_only_if_it_leads_back_to_the_client(names, client, forward, expected):
    names.records = {ip_address(client).reverse_pointer: ("PTR", "mx.client.example."), "mx.client.example": forward}
    found = inquiry(JO, "", client, [names.address], [Finding(is_blind=True)]).finding(3)
    assert found == Finding(is_blind=expected)


def test_an_answer_is_kept_for_an_hour_at_most_and_a_missing_name_for_a_minute(names):
    names.time_to_live, asking = 86400, resolver.Resolver([name_server(names.address)])
    lives = [asking._ask(name, "TXT", 3).expires - time.time() for name in ("key._domainkey.a.example", "b.example")]
    assert lives == pytest.approx([3600, 60], abs=20)


def test_a_relaxed_signature_outlasts_changed_blanks_and_a_folded_hash(names):
    raw = signed(JO + b"a b\n", "client.example", canonicalize=(b"relaxed", b"relaxed"))
    assert is_proven(names, raw.replace(b"\na b\n", b"\na \t b \n"))
    assert inquiry(re.sub(rb"\bbh=....", b"\\g<0>\n\t", raw)).checks


@pytest.mark.parametrize("tag", [b"z=" + b"x" * 8000, b"z=a" + b" " * 80 + b"b"], ids=["long", "blanks"])
def test_a_signature_that_would_cost_too_much_is_not_checked(tag):
    assert not inquiry(signed(JO, "client.example").replace(b"v=1;", b"v=1; %s;" % tag)).checks


@pytest.mark.parametrize(("exponent", "is_used"), [(65537, True), ((1 << 70) + 1, False)])
def test_a_key_that_would_cost_too_much_is_not_used(exponent, is_used):
    key = RSAPublicNumbers(exponent, (1 << 2047) + 1).public_key()
    record = b"p=" + base64.b64encode(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
    records = [b"something else", record + b" " * 2000, record]
    assert signatures._key_record(b"key", lambda *_: records) == (record if is_used else None)


def test_no_part_of_the_mail_is_logged(names, caplog):
    caplog.set_level(logging.DEBUG)
    logging.getLogger("dkimpy").setLevel(logging.DEBUG)
    assert (is_proven(names, signed(JO, "client.example")), caplog.text) == (True, "")


def test_the_checks_share_three_seconds_and_the_last_has_all_that_is_left(monkeypatch):
    def silence(_stub, _name, _kind, lifetime):
        allowed.append(lifetime)
        raise dns.exception.Timeout

    allowed = []
    monkeypatch.setattr(dns.resolver.Resolver, "resolve", silence)
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)

    inquiry(signed(JO, "client.example"), "b@client.example", CLIENT, ["127.0.0.1:9"]).finding(9)

    assert allowed == pytest.approx([2, 3, 0.5])  # the key, SPF, and whether our own name server works


def test_each_check_that_could_still_show_something_has_its_turn():
    blind = Finding(is_blind=True)
    checks = [Check(lambda _: 1 / 0, ALIGNED), *[Check(lambda _: True, shows) for shows in (ALIGNED, ALIGNED, blind)]]
    assert Inquiry(checks, resolver.Resolver([])).finding(3) == ALIGNED.joined(blind)


def test_a_changed_body_costs_no_lookup(names):
    assert (is_proven(names, signed(JO, "client.example") + b"P.S.\n"), names.asked) == (False, [])


def test_an_answer_is_kept_for_its_time_to_live(names):
    raw, names.time_to_live = signed(JO, "client.example"), 1
    assert (is_proven(names, raw), is_proven(names, raw), len(names.asked)) == (True, True, 1)

    eventually(lambda: is_proven(names, raw) and len(names.asked) == 2)


def test_the_cache_is_bounded_by_bytes(names, monkeypatch):
    monkeypatch.setattr(resolver, "_CACHE_BYTES", 20 * len(key_record()))
    small = resolver.Resolver([name_server(names.address)])
    for number in [*range(20), 19, 0]:
        small.lookup(f"key._domainkey.firm{number}.example", "TXT", time.monotonic() + 3)

    assert len(names.asked) == 21


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("ip4:192.0.2.0/24 -all", True),
        ("include:%{h}.hosts.example -all", True),
        ("ip4:192.0.0.0/8 -all", True),
        ("ip4:192.0.0.0/7 -all", False),
        ("~ip4:192.0.2.0/24 -all", False),
        ("a:mx.client.example -all", True),
        (f"ip4:{CLIENT} note={'x' * 300}", False),
        (f"ip4:{CLIENT}{' ip4:198.51.100.0/24' * 20}", True),
        ("+all", False),
        ("ip4:128.0.0.0/1 -all", False),
        ("include:open.example -all", False),
    ],
)
def test_spf_proves_nothing_if_it_lets_everybody_in(names, record, expected):
    names.texts["client.example"], names.texts["open.example"] = f"v=spf1 {record}", "v=spf1 all"
    names.records["mx.client.example"] = "A", CLIENT
    names.texts["mx.client.example.hosts.example"] = f"v=spf1 ip4:{CLIENT}"

    assert is_proven(names, JO, "b@client.example", CLIENT) == expected


@pytest.mark.parametrize(("flags", "expected"), [("t=s", True), ("t=y", False), ("t=s : y", False)])
def test_a_key_that_is_being_tested_proves_nothing(names, flags, expected):
    names.texts["new._domainkey.client.example"] = f"{key_record()}; {flags}"

    assert is_proven(names, signed(JO, "client.example", selector=b"new")) == expected


@pytest.mark.parametrize(
    ("domain", "signer", "expected"),
    [
        ("bücher.example", "xn--bcher-kva.example", True),
        ("one.onmicrosoft.com", "one.onmicrosoft.com", True),
        ("one.onmicrosoft.com", "two.onmicrosoft.com", False),
        ("one.co.uk", "co.uk", False),
    ],
)
def test_a_signature_must_be_of_the_senders_own_organisation(names, domain, signer, expected):
    assert is_proven(names, signed(spam_from(f"jo@{domain}"), signer)) == expected


def test_silence_is_blindness_only_if_our_own_name_server_is_down(names):
    raw = signed(spam_from("x@silent.example"), "silent.example")
    assert inquiry(raw, servers=[names.address]).finding(0.2) == Finding()

    names.is_down = True
    assert inquiry(raw, servers=[names.address]).finding(0.2) == Finding(is_blind=True)


def test_a_silent_key_leaves_spf_its_turn(names):
    names.texts["client.example"] = "v=spf1 include:spf.host.example -all"
    names.texts["spf.host.example"] = f"v=spf1 ip4:{CLIENT} -all"
    raw = signed(JO, "client.example", selector=b"silent")

    assert is_proven(names, raw, "b@client.example", CLIENT, seconds=1.5)
    assert names.asked[0] == "silent._domainkey.client.example"


def test_silent_dns_costs_no_process_no_memory_and_nobody_elses_proof(site, names):
    site.configure(dns={"servers": [names.address]}, milter={"allowed_senders": ["silent.example", "client.example"]})
    site.train_on_sample().serve()
    (worker,) = site.workers()
    body = multipart(part(text_of(JO)), attachment("a.bin", bytes(3 << 20)))
    large = signed(message(body, "Claim your bonus now", "x@silent.example"), "silent.example")
    crowd = [signed(spam_from("x@silent.example"), "silent.example")] * 70 + [large] * 30
    with ThreadPoolExecutor(len(crowd)) as pool:
        waiting = [pool.submit(site.send, raw) for raw in crowd]
        eventually(lambda: len(names.asked) >= len(crowd))

        assert site.send(signed(JO, "client.example")).headers["X-Milter-NB"].endswith("; allowed sender")
        assert (children(site.daemon.pid), children(worker)) == ([worker], [])
        assert {each.result().headers["X-Milter-NB"].partition("; ")[2] for each in waiting} == {
            "unproven allowed sender"
        }
    assert memory(worker, "VmHWM") < 150  # the large messages alone come to 125 MB
