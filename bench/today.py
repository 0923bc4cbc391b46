"""Mail of the 2020s through the daemon, from its real clients, at four kinds of site, beside bogofilter.

It needs the corpus `today`, labelled `spam`, `ham` (conversation) and `notice`. Each message starts with our own Received
field, and `DKIM-Signature: v=1; d=DOMAIN` stands for a signature, which is made afresh with a key that our DNS gives.
"""

import re
from contextlib import suppress
from random import Random
from typing import NamedTuple

import dkim
import numpy as np

from bench import careless, corpora
from bench.peers import Bogofilter
from tests.support import senders
from tests.support.dns import signed
from tests.support.site import Site

START, TRIED, BARE_LESSONS = 400, 400, 2000
_CLAIM = re.compile(rb"(?m)^DKIM-Signature: v=1; d=([\w.-]+)\n")
_OUR_HOP = re.compile(rb"Received: .*\n(?:[ \t].*\n)*")


class Mail(NamedTuple):
    label: str
    raw: bytes

    @property
    def spam(self):
        return self.label == "spam"


def load(folder):
    rows = map(str.split, (folder / "today/index").read_text().splitlines())
    return [Mail(label, really_signed((folder / "today" / path).read_bytes())) for label, path in rows]


def really_signed(stored):
    hop = _OUR_HOP.match(stored)[0]
    head, gap, body = stored.removeprefix(hop).partition(b"\n\n")
    raw = _CLAIM.sub(b"", head) + gap + body
    for domain in reversed(_CLAIM.findall(head)):
        with suppress(dkim.DKIMException):  # it has no From, or a broken header
            raw = signed(raw, domain.decode(), canonicalize=(b"relaxed",) * 2, include_headers=[b"from", b"subject"])
    return hop + raw


def envelope_sender(stored):
    authors = re.findall(rb"(?m)^From:.*?([\w.+=-]+@[\w.-]+)", stored)
    return authors[0].decode() if authors else ""


def deliver(site, stored):
    return senders.send(site, stored, envelope_sender(stored)).headers


def with_careless_people(mails, seed):
    old, days = careless.story(mails, seed, START)
    return mails[START:], careless.with_milter_nb(old, days, deliver), careless.with_bogofilter(old, days)


def once(lessons, tried):
    with Site() as site, Bogofilter() as peer:
        site.learn(**corpora.sides(lessons))
        peer.learn(**corpora.sides(lessons))
        site.serve()
        ours = [float(deliver(site, mail.raw).get("X-Spam-Score", 0)) for mail in tried]
        return tried, ours, peer.scores([mail.raw for mail in tried])


def sites(mails, seeds):
    """By name, the runs: the mail, our scores and bogofilter's."""
    notices, rest = [m for m in mails if m.label == "notice"], [m for m in mails if m.label != "notice"]
    yield "busy", [with_careless_people(mails, seed) for seed in seeds]
    lucks = {seed: Random(seed) for seed in seeds}
    fewer = {seed: [m for m in mails if not m.spam or luck.random() < 0.1] for seed, luck in lucks.items()}
    yield "quiet", [with_careless_people(few, seed) for seed, few in fewer.items()]
    cuts = range(START, len(rest) - TRIED, (len(rest) - START - TRIED) // 3 + 1)
    yield (
        "bare",
        [once(rest[max(0, cut - BARE_LESSONS) : cut], rest[cut : cut + TRIED] + notices) for cut in cuts],
    )
    cut = [number for number, mail in enumerate(mails) if not mail.spam][START]
    yield "no spam", [once([mail for mail in mails[:cut] if not mail.spam], mails[cut::2])]


def report(name, runs):
    tried, ours, theirs = ([value for run in runs for value in run[column]] for column in range(3))
    labels, ours, theirs = np.array([mail.label for mail in tried]), np.array(ours), np.array(theirs)

    def shares(tagged):
        spam, talk, notices = (tagged[labels == label].mean() for label in ("spam", "ham", "notice"))
        return f"{1 - spam:.1%} of spam missed, {talk:.2%} of conversation and {notices:.1%} of notices tagged"

    good, spam = ours[labels != "spam"], ours[labels == "spam"]
    print(
        f"{name}: {shares(ours >= 5)}; at 10.0, {(good >= 10).sum()} of {len(good)} good and {(spam >= 10).mean():.0%} of spam"
    )
    print(f"  bogofilter: {shares(theirs >= Bogofilter.CUTOFF)}")


def behind_a_gateway(stored):
    """As a container sees it: from one inside address, and without a signature that could speak for it."""
    raw = re.sub(rb"(?m)^DKIM-Signature:.*\n(?:[ \t].*\n)*", b"", stored[_OUR_HOP.match(stored).end() :])
    return senders.received(raw, "172.17.0.1")


def main(folder):
    mails = load(folder)
    for name, runs in sites(mails, careless.SEEDS):
        report(name, runs)
    unknown = [mail._replace(raw=behind_a_gateway(mail.raw)) for mail in mails]
    for name, runs in sites(unknown, careless.SEEDS[:1]):
        report(f"{name}, origin unknown", runs)
