"""Mail from clients of several kinds, and a site that has learned some."""

import re
from zlib import crc32

from milter_nb.demo import sample
from milter_nb.mail import headers, trace
from tests.support.dns import signed
from tests.support.mail import received, text_of


def with_from(raw, author):
    return re.sub(rb"(?m)^From: .*", f"From: {author}".encode(), raw, count=1)


def address_of(seed):
    """Only ever data: nothing connects to it."""
    number = crc32(seed.encode())
    return f"2001:db8:{number & 0xFFFF:x}::{number >> 16:x}"


def domain_in(raw):
    return re.search(rb"(?m)^From: .*@([\w.-]+)", raw)[1].decode()


def unsigned(raw, host=None):
    """From a server with a name, by default the sender's own."""
    host = host or f"mail.{domain_in(raw)}"
    return received(raw, address_of(host), host)


def well_run(raw, host=None, signer=None):
    return unsigned(signed(raw, signer or domain_in(raw), include_headers=[b"from", b"subject"]), host)


def nameless(raw):
    return received(raw, address_of(text_of(raw) + domain_in(raw)))


def lessons(count=120):
    """Good mail from twelve firms that sign it, and spam of which half has no name."""
    ham = [well_run(with_from(sample.ham(n), f"staff{n % 5}@firm{n % 12}.example")) for n in range(count)]
    spam = [(nameless, unsigned)[n % 2](with_from(sample.spam(n), f"x@junk{n}.example")) for n in range(count)]
    return {"spam": spam, "ham": ham}


def arrival(stored):
    """As the milter gets it: the client in its first Received field, and the message without that field."""
    hop = trace.first_hop(stored, headers.split(stored), ())
    return {"peer": hop.address, "name": hop.name, "helo": hop.helo}, re.sub(
        rb"\AReceived: .*\n(?:\t.*\n)*", b"", stored
    )


def send(site, stored, sender="", **client):
    real, raw = arrival(stored)
    return site.send(raw, ["ada@example.org"], sender, **real | client)
