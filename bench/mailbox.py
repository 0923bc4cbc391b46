"""One very large mailbox in Dovecot: the memory of a first import, and what one change costs under `train --watch`."""

import time

from bench import clocks
from tests.support.dovecot import Dovecot
from tests.support.mail import message, newsletter
from tests.support.processes import eventually
from tests.support.site import Site

SIZES, CHANGES = (2000, 80_000, 500_000), 10


def fill(user, count):
    user.everything_in("INBOX")
    for number in range(count):
        raw = message(f"The minutes of meeting {number} are in room {number % 997}.", f"Meeting {number}")
        (user.maildir / "cur" / f"{number}:2,S").write_bytes(raw)


def cost_of_a_change(site, user):
    watcher = site.spawn(*site.command, "train", "--watch")

    def is_idle():
        before = clocks.server_cpu(site)
        time.sleep(2)
        return clocks.server_cpu(site) - before < 0.02

    eventually(is_idle, 300)
    before = clocks.server_cpu(site)
    for number in range(CHANGES):
        user.put("Rubbish", newsletter(number))
        eventually(is_idle, 300)
    assert watcher.poll() is None
    return (clocks.server_cpu(site) - before) / CHANGES


def main(_folder):
    for count in SIZES:
        with Dovecot() as server, Site() as site:
            ada = server.user()
            fill(ada, count)
            site.configure(imap={"accounts": [ada.account]})
            first, peak = clocks.seconds_and_memory(site, "train")
            print(f"{count:,} messages: import {first:.0f} s in {peak:.0f} MB")
            print(f"  one change {cost_of_a_change(site, ada):.2f} CPU-seconds")
