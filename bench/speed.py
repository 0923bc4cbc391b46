"""CPU time a message: the milter beside Rspamd with Redis, and the bulk commands beside bogofilter."""

from concurrent.futures import ThreadPoolExecutor
from statistics import median

from bench import clocks, corpora, today
from bench.peers import Bogofilter, Rspamd
from milter_nb.daemon.client import Client
from tests.support import senders
from tests.support.site import Site

ROUNDS, SESSIONS, LARGE = 3, 8, 50_000


def report(job, peer, pairs, count):
    ours, theirs = (1e6 * median(side) / count for side in zip(*pairs, strict=True))
    print(f"  {job}: {ours:.0f} us, {peer} {theirs:.0f} us, {median(b / a for a, b in pairs):.2f}x")


def bulk_round(lessons, unseen):
    with Site() as site, Bogofilter() as peer:
        spam, ham, new = map(site.folder, (*corpora.sides(lessons).values(), unseen))
        return (
            clocks.cost(lambda: site.execute("learn", "--spam", spam, "--ham", ham, check=True)),
            clocks.cost(lambda: (peer.run("-s", spam), peer.run("-n", ham))),
            clocks.cost(lambda: site.execute("classify", "--json", new, check=True)),
            clocks.cost(lambda: peer.run("-TT", new)),
        )


def from_one_client(raw):
    return {"name": "client.example.org"}, raw, ""


def from_its_real_client(stored):
    return *senders.arrival(stored), today.envelope_sender(stored)


def milter_cpu(server, address, messages, arrival=from_one_client):
    def one(stored):
        options, raw, sender = arrival(stored)
        with Client(address, **options) as client:
            return client.send(raw, sender=sender).headers

    before = clocks.server_cpu(server)
    with ThreadPoolExecutor(SESSIONS) as pool:
        added = list(pool.map(one, messages))
    assert isinstance(server, Rspamd) or all("X-Spam-Status" in headers for headers in added)
    return clocks.server_cpu(server) - before


def measure(mails, arrival=from_one_client):
    lessons, unseen = mails[::2], [mail.raw for mail in mails[1::2]]
    rounds = [bulk_round(lessons, unseen) for _ in range(ROUNDS)]
    report("learn", "bogofilter", [(a.cpu, b.cpu) for a, b, _, _ in rounds], len(lessons))
    report("learn, by the clock", "bogofilter", [(a.wall, b.wall) for a, b, _, _ in rounds], len(lessons))
    report("classify", "bogofilter", [(a.cpu, b.cpu) for _, _, a, b in rounds], len(unseen))
    share = len(unseen) // (ROUNDS + 1)  # no message is sent twice, and the first round warms up
    with Site(milter={"workers": "auto"}) as site, Rspamd() as peer:
        for each in (site, peer):
            each.learn(**corpora.sides(lessons))
        site.serve()
        batches = [unseen[number :: ROUNDS + 1][:share] for number in range(ROUNDS + 1)]
        servers = (site, site.settings.milter.socket), (peer, peer.address)
        pairs = [[milter_cpu(*server, batch, arrival) for server in servers] for batch in batches]
    report("milter", "Rspamd", pairs[1:], share)


def large_import(mails):
    with Site() as scratch:
        spam, ham = map(scratch.folder, corpora.sides(mails).values())
        pairs = []
        for _ in range(ROUNDS):
            with Site() as site, Bogofilter() as peer:
                ours = clocks.cost(lambda: site.execute("learn", "--spam", spam, "--ham", ham, check=True))
                pairs.append((ours, clocks.cost(lambda: (peer.run("-s", spam), peer.run("-n", ham)))))
    report(f"learn {len(mails):,}", "bogofilter", [(a.cpu, b.cpu) for a, b in pairs], len(mails))
    report(f"learn {len(mails):,}, by the clock", "bogofilter", [(a.wall, b.wall) for a, b in pairs], len(mails))


def main(folder):
    print("today")
    measure(today.load(folder), from_its_real_client)
    mails = corpora.heaviest(folder)
    many = list(corpora.multiplied(mails, LARGE))
    modern = [corpora.modern(mail, seed) for seed, mail in enumerate(many[: LARGE // 2])]
    for title, chosen, large in (("as they are", mails, many), ("as HTML newsletters", modern[:4000], modern)):
        print(f"{len(chosen)} messages {title}, of {sum(len(mail.raw) for mail in chosen) // len(chosen):,} bytes")
        measure(chosen)
        large_import(large)
