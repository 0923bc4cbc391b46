from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.mail import headers, record
from milter_nb.mail.extract import Extract, Reader
from milter_nb.mail.origin import Origin
from milter_nb.mail.trace import Hop, first_hop

RELAYS = [ip_network("203.0.113.25")]
NAMED, NAMELESS = Hop("192.0.2.7", "mail.firm.example", "hi.example"), Hop("192.0.2.7", "", "hi.example")
POSTFIX = "from hi.example (mail.firm.example [192.0.2.7])\n\tby mx.example.org (Postfix) with ESMTPS id 1"
FORGED = "from bank.example (bank.example [198.51.100.1]) by mx.example.org (Postfix) with ESMTP id 2"
EXIM = "\n\tby mx.example.org with esmtps (TLS1.3) tls TLS_AES_256_GCM_SHA384\n\t(Exim 4.96)\n\tid 1"
SENDMAIL = "\n\tby mx.example.org (8.17.1.9/8.17.1.9) with ESMTP id 1"
RELAYED = "from mx2.example.org (mx2.example.org [203.0.113.25]) by mx.example.org (Postfix) with ESMTP id 3"


def hop(*fields):
    raw = "".join(f"Received: {field}\n" for field in fields).encode() + b"Subject: a\n\n"
    return first_hop(raw, headers.split(raw), RELAYS)


HOPS = {
    "Postfix": ([POSTFIX], NAMED),
    "Postfix, no name": ([POSTFIX.replace("mail.firm.example", "unknown")], NAMELESS),
    "Postfix, IPv6": ([POSTFIX.replace("192.0.2.7", "IPv6:2001:db8::7")], NAMED._replace(address="2001:db8::7")),
    "Postfix, a recipient": ([POSTFIX + "\n\tfor <ada@example.org>; Mon"], NAMED._replace(recipient="ada@example.org")),
    "Postfix, an address as HELO": (["from [10.0.0.1] (unknown [192.0.2.7]) by mx"], Hop("192.0.2.7", "", "[10.0.0.1]")),
    "Sendmail": (["from hi.example (mail.firm.example [192.0.2.7])" + SENDMAIL], NAMED),
    "Sendmail, ident": (["from hi.example (IDENT:root@mail.firm.example [192.0.2.7])" + SENDMAIL], NAMED),
    "Sendmail, no name": (["from hi.example ([192.0.2.7])" + SENDMAIL], NAMELESS),
    "Sendmail, a false name": (["from hi.example (bank.example [192.0.2.7] (may be forged))" + SENDMAIL], NAMELESS),
    "Exim": (["from mail.firm.example ([192.0.2.7]:4000 helo=hi.example)" + EXIM], NAMED),
    "Exim, HELO left out": (["from mail.firm.example ([192.0.2.7])" + EXIM], NAMED._replace(helo="")),
    "Exim, no name": (["from [192.0.2.7] (port=4000 helo=hi.example)" + EXIM], NAMELESS),
    "under Dovecot's LMTP": (["from mx.example.org ([10.0.0.2])\n\tby imap with LMTP\n\tid A", POSTFIX], NAMED),
    "under amavis": (
        [
            "from localhost (localhost [127.0.0.1]) by mx.example.org (Postfix) with ESMTP id 3",
            "from mx.example.org ([127.0.0.1]) by localhost (mx.example.org [127.0.0.1]) (amavis, port 10024) with ESMTP",
            POSTFIX,
        ],
        NAMED,
    ),
    "under spamc": (["by mx.example.org (Postfix, from userid 5001) id 3", POSTFIX], NAMED),
    "behind a relay": ([RELAYED, POSTFIX.replace("by mx.", "by mx2.")], NAMED),
    "behind a relay of an unknown kind": ([RELAYED, "from hi.example (192.0.2.7) by mx2.example.org"], Hop()),
    "from a user who logged in": ([POSTFIX.replace("ESMTPS", "ESMTPSA")], Hop()),
    "through a container's gateway": (["from hi (unknown [172.17.0.1]) by mx.example.org"], Hop("172.17.0.1", "", "hi")),
    "through a proxy on loopback": (["from hi (unknown [127.0.0.1]) by mx.example.org"], Hop("127.0.0.1", "", "hi")),
    "fetched from elsewhere": (["from localhost (localhost [127.0.0.1]) by home.example", POSTFIX], Hop()),
}  # fmt: skip


@pytest.mark.parametrize("name", HOPS)
def test_the_hop_is_read_from_our_own_field_and_never_from_the_senders(name):
    fields, expected = HOPS[name]

    assert hop(*fields) == hop(*fields, FORGED) == expected


@given(st.text(st.characters(min_codepoint=33, max_codepoint=126, exclude_characters='<>()\\";@'), min_size=1))
def test_no_helo_that_postfix_writes_can_change_the_client(helo):
    assert hop(f"from {helo} (unknown [192.0.2.7]) by mx.example.org (Postfix) with ESMTP", FORGED)[:2] == NAMELESS[:2]


@given(st.binary(max_size=60), st.binary(max_size=60), st.binary(max_size=60))
def test_any_extract_is_stored_and_read_back_whole(trace, author, signer):
    fields = b"Received: from %s (x [192.0.2.7]) by a\nFrom: a%s@b\nDKIM-Signature: d=%s\n" % (trace, author, signer)
    extract = Reader().extract(fields + b"Content-Type: text/html\n\n<img src=a><i hidden>a=b</i>")

    assert Extract.unpack(extract.pack()) == extract
    assert extract.source().from_field == extract.sender


def test_a_field_that_a_record_lacks_is_empty_and_one_that_we_lack_is_passed_over():
    stored = record.pack([(b"text", b"Hello"), (b"origin.helo", b"a"), (b"from the future", b"b")])

    assert Extract.unpack(stored) == Extract(text=b"Hello", origin=Origin(helo="a"))
