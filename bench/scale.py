"""Large stores, on SQLite and on PostgreSQL, and a first import from Dovecot."""

import os
import time
from random import Random

from bench import clocks, corpora
from milter_nb.mail.extract import Reader
from milter_nb.store.database import Access
from milter_nb.store.due import Due, Part
from milter_nb.store.opening import connect
from milter_nb.store.votes import Vote
from milter_nb.training import recording
from milter_nb.training.labels import Act
from milter_nb.training.preparing import prepare
from tests.support.dovecot import Dovecot
from tests.support.mail import newsletter
from tests.support.postgres import Postgres
from tests.support.processes import eventually, memory
from tests.support.site import Site

SIZES, IMPORTED, USERS, EACH_USER = (1000, 6000, 10_000, 100_000), 100_000, 2000, 150
SENT = b"From: ada@example.org\nTo: friend%d@example.net\nMessage-ID: <%d@example.org>\n\nHello\n"


def store_figures(site, count, probes):
    """`site` has just learned `count` lessons."""
    correction = clocks.seconds(site, "learn", "--spam", site.folder([newsletter(count)]) / "000000.eml")
    with connect(site.settings, Access.WRITE) as database:
        rows = [
            size for (size,) in database.run("SELECT LENGTH(data) FROM models ORDER BY position")
        ]  # the last is new
        on_disk = "SELECT pg_database_size(current_database())"
        size = database.run(on_disk)[0][0] if site.settings.store.url else os.path.getsize(database.name)
        Due(database).mark(Part.SITE)
    compiling, peak = clocks.seconds_and_memory(site, "learn")
    print(
        f"  compile {compiling:.1f} s in {peak:.0f} MB; one lesson live in {correction:.2f} s; {size / count:,.0f} bytes a lesson"
    )
    print(f"  a host fetches {sum(rows):,} bytes at first, and {rows[-1]:,} for that lesson")
    jobs = [
        ["status"],
        ["classify", probes],
        ["explain", site.folder([newsletter(2)])],
        ["evaluate"],
        ["tune"],
        ["backup", site.dir / "b"],
        ["restore", site.dir / "b"],
    ]
    print("  " + ", ".join(f"{argv[0]} {clocks.seconds(site, *argv):.2f} s" for argv in jobs))


def importing(mails, store):
    with Dovecot() as server, Site(store=store()) as site:
        ada = server.user()
        ada.put("Sent")
        for name in ("Rubbish", "INBOX", "Sent"):
            ada.everything_in(name)
        for number in range(IMPORTED // 5):
            (ada.maildir / ".Sent/cur" / f"{number}:2,S").write_bytes(SENT % (number % 3000, number))
        for number, mail in enumerate(corpora.multiplied(mails, IMPORTED)):
            (ada.maildir / (".Rubbish" if mail.spam else "") / "cur" / f"{number}:2,S").write_bytes(mail.raw)
        site.configure(imap={"accounts": [ada.account]})
        first, peak = clocks.seconds_and_memory(site, "train")
        print(
            f"  import: {IMPORTED / first:.0f} a second in {peak:.0f} MB; nothing new: {clocks.seconds(site, 'train', rounds=3):.2f} s"
        )
        site.serve()
        site.spawn(*site.command, "train", "--watch")
        time.sleep(10)
        began = time.perf_counter()
        ada.put("Rubbish", newsletter(1))
        eventually(lambda: "X-Spam-Flag" in site.send(newsletter(1)).headers)
        print(f"  watching: a correction is live in {time.perf_counter() - began:.1f} s")


def many_users(mails):
    with Site(personal={"enabled": True}) as site:
        chance, reader, now = Random(0), Reader(), time.time()
        prepared = [(int(mail.spam), prepare(reader, mail.raw).itself) for mail in mails]
        with connect(site.settings, Access.CREATE) as database, database.writing():
            for user in range(USERS):
                ballots = [
                    recording.Ballot(
                        Vote(m.identity, f"user{user}", "bench", spam, None, now, Act.FOUND, now, m.sender), m
                    )
                    for spam, m in chance.sample(prepared, EACH_USER)
                ]
                recording.record(database, ballots, 0)
        compiling = clocks.seconds(site, "learn")
        correction = clocks.seconds(site, "learn", "--account", "user1", "--spam", site.folder([newsletter(1)]))
        site.serve()
        with site.client() as client:
            for user in range(USERS):
                client.send(mails[user].raw, [f"user{user}@example.org"])
        size = sum(path.stat().st_size for path in (site.state / "model/personal").iterdir()) / 1e6
        print(
            f"{USERS} personal models: {size:.0f} MB of files; a worker's peak {memory(site.workers()[0], 'VmHWM'):.0f} MB"
        )
        print(f"  compiling all {compiling:.0f} s; one correction {correction:.2f} s")


def main(folder):
    mails = corpora.heaviest(folder)
    everything = [mail for corpus in corpora.load(folder).values() for mail in corpus]
    with Postgres() as server, Site() as scratch:
        stores = {"SQLite": dict, "PostgreSQL": lambda: {"url": server.url(server.new_database())}}
        probes = scratch.folder([mail.raw for mail in mails[:3000]])
        for count in SIZES:
            chosen = corpora.multiplied(mails if count <= len(mails) else everything, count)
            spam, ham = map(scratch.folder, corpora.sides(list(chosen)).values())
            for name, store in stores.items():
                with Site(store=store(), training={"max_lessons": None}) as site:
                    print(
                        f"{name}, {count:,} lessons: learn {clocks.seconds(site, 'learn', '--spam', spam, '--ham', ham):.1f} s"
                    )
                    store_figures(site, count, probes)
        for name, store in stores.items():
            print(f"{name}, from Dovecot")
            importing(mails, store)
    many_users(mails)
