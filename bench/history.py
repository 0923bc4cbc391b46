"""What the history costs the daemon, and searches in a million verdicts."""

import time
from random import Random
from statistics import median

from bench import clocks, corpora
from bench.speed import milter_cpu
from milter_nb.store import history
from tests.support.site import Site

ROWS, DAYS, ROUNDS = 1_000_000, 29, 7
SEARCHES = (
    [],
    ["--queue-id", "Q0007A120"],
    ["--from", "news7@shop7.example"],
    ["--to", "user3@example.org", "--verdict", "reject"],
    ["--since", "1h"],
    ["--subject", "parcel"],
)


def made_up(count):
    chance, now = Random(0), time.time()
    for number in range(count):
        score = chance.gauss(11, 4) if chance.random() < 0.3 else chance.gauss(-8, 4)
        verdict = "reject" if score > 20 else "spam" if score >= 5 else "ham"
        sender = f"news{chance.randrange(20)}@shop{chance.randrange(2000)}.example"
        yield history.Entry(
            time=now - 86400 * DAYS * (1 - number / count),
            queue_id=f"Q{number:08X}",
            verdict=verdict,
            score=score,
            required=5.0,
            why="its wording +6.1; the client has no name +1.9; its links +0.8",
            sender=sender,
            author=sender,
            recipients=f"user{chance.randrange(500)}@example.org",
            subject=None if verdict == "ham" else "Your account will be closed unless you act today",
            other_filter=None,
            identity=chance.randbytes(16),
            mode="filter",
        )


def searching():
    with Site() as site:
        with history.opened(site.state, writing=True) as file:
            file.add(list(made_up(ROWS)))
        print(f"{ROWS:,} verdicts in {history.path_in(site.state).stat().st_size / 1e6:.0f} MB")
        for argv in (*SEARCHES, ["--html", site.dir / "page.html"]):
            print(f"  {clocks.seconds(site, 'history', *argv, rounds=3):.2f} s: history", *argv[:3:2])


def recording(mails):
    def cpu(site):
        before = clocks.server_cpu(site)
        milter_cpu(site, site.settings.milter.socket, unseen)
        time.sleep(1)  # for the last verdicts to be written
        return clocks.server_cpu(site) - before

    unseen = [mail.raw for mail in mails[1::2]]
    with Site() as on, Site(history={"enabled": False}) as off:
        for site in (on, off):
            site.learn(**corpora.sides(mails[::2]))
            site.serve()
        shares = [1 - cpu(off) / cpu(on) for _ in range(ROUNDS)]
    print(f"the history's share of the daemon's CPU: {median(shares):.1%} ({min(shares):.1%} to {max(shares):.1%})")


def main(folder):
    recording(corpora.heaviest(folder))
    searching()
