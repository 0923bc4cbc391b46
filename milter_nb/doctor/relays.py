"""Whether the lessons show a backup MX, a gateway or a forwarder that `milter.relays` does not name."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.doctor.finding import Finding
from milter_nb.mail import networks
from milter_nb.mail.addresses import domain_of
from milter_nb.mail.domains import are_aligned, organisation_of
from milter_nb.mail.origin import Origin
from milter_nb.store.database import Access, StoreError
from milter_nb.store.lessons import Lessons
from milter_nb.store.opening import connect

_LESSONS, _AT_ONCE = 5000, 200  # the newest
_MANY_SENDERS = 10  # a sender's own server has few, and a large service spreads them over many addresses
_BOTH_KINDS = 3  # senders of spam and of ham; one bad host can use many domains, but sends no good mail


class _Arrival(NamedTuple):
    origin: Origin
    spam: bool


def check(settings: Settings) -> Iterator[Finding]:
    by_client = defaultdict(list)
    for arrival in _newest(settings) if settings.recipe.origin else ():
        client = arrival.origin.client
        if client and not networks.is_loopback(client) and not networks.is_within(client, settings.milter.relays):
            by_client[client].append(arrival)
    for client, arrivals in by_client.items():
        if _looks_like_a_relay(arrivals):
            name = arrivals[0].origin.name or "no name"
            yield Finding(
                "note",
                "relays",
                f"{client} ({name}) passed on {len(arrivals)} recent messages from many senders; if it is your backup "
                "MX, gateway or forwarder, and adds a Received field, add its address to milter.relays",
            )


def _newest(settings: Settings) -> list[_Arrival]:
    try:
        with connect(settings, Access.READ) as database, database.transaction():
            store = Lessons(database)
            lessons, arrivals = store.newest(_LESSONS), []
            for start in range(0, len(lessons), _AT_ONCE):
                batch = lessons[start : start + _AT_ONCE]
                for lesson, extract in zip(batch, store.extracts(batch), strict=True):
                    arrivals.append(_Arrival(extract.origin, bool(lesson.spam)))
            return arrivals
    except StoreError:  # which another check reports
        return []


def _looks_like_a_relay(arrivals: list[_Arrival]) -> bool:
    def senders(spam: bool) -> set[str]:
        return {organisation_of(domain_of(each.origin.author)) for each in arrivals if each.spam == spam}

    is_ours = any(are_aligned(origin.name, origin.recipient) for origin, _ in arrivals)
    is_ours |= not networks.public_network(arrivals[0].origin.client)
    spam, ham = senders(spam=True), senders(spam=False)
    return len(spam | ham) >= _MANY_SENDERS and (is_ours or min(len(spam), len(ham)) >= _BOTH_KINDS)
