"""Two daemons and two trainers on one PostgreSQL, which is killed and restarted midway."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

from bench import corpora
from tests.support.dovecot import Dovecot
from tests.support.mail import newsletter
from tests.support.postgres import Postgres
from tests.support.processes import eventually
from tests.support.site import Site

SORTED, LONGEST_SECONDS = 300, 300


def traffic(host, mails, done):
    """Whether each message was scored."""
    scored, deadline = [], time.monotonic() + LONGEST_SECONDS
    while not done.wait(0.005) and time.monotonic() < deadline:
        scored.append("X-Spam-Status" in host.send(mails[len(scored) % len(mails)].raw).headers)
    return scored


def main(folder):
    mails, done = corpora.heaviest(folder), Event()
    with ExitStack() as stack:
        server, imap = stack.enter_context(Postgres()), stack.enter_context(Dovecot())
        store, users = {"url": server.url(server.new_database())}, [imap.user(), imap.user()]
        hosts = [stack.enter_context(Site(store=store)) for _ in users]
        trainers = [stack.enter_context(Site(store=store, imap={"accounts": [user.account]})) for user in users]
        trainers[0].learn(**corpora.sides(mails[::2]))
        before = sum(trainers[0].lessons.values())

        def agreed():
            newest = server.sql("SELECT id FROM models ORDER BY position DESC LIMIT 1", store["url"].rpartition("/")[2])
            return {host.send(newsletter(1)).headers["X-Milter-NB"] for host in hosts} == {f"model {newest[0][0]}"}

        for host, trainer in zip(hosts, trainers, strict=True):
            host.serve()
            trainer.spawn(*trainer.command, "train", "--watch")
        eventually(agreed)
        pool = stack.enter_context(ThreadPoolExecutor(2))
        stack.callback(done.set)
        jobs = [pool.submit(traffic, host, mails, done) for host in hosts]
        for number, mail in enumerate(mails[1::2][-SORTED:]):
            users[number % 2].put("Rubbish" if mail.spam else "INBOX", mail.raw.replace(b"\r", b""))
            time.sleep(0.05)
            if number == SORTED // 3:
                server.crash()
            elif number == 2 * SORTED // 3:
                server.start()
        eventually(lambda: sum(trainers[0].lessons.values()) == before + SORTED, 120)
        time.sleep(3)
        trainers[0].learn(spam=[newsletter(1)])
        began = time.monotonic()
        eventually(agreed)
        delay = time.monotonic() - began
        done.set()
        scored = [one for job in jobs for one in job.result()]
        same = len({host.send(newsletter(2)).headers["X-Spam-Status"] for host in hosts}) == 1
    print(f"{sum(scored)} of {len(scored)} messages scored; all {SORTED} lessons learned")
    print(f"both daemons had a new model in {delay:.1f} s, and their scores {'agree' if same else 'DIFFER'}")
