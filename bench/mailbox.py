"""One very large mailbox in Dovecot.

The memory of a first import, what one change costs under `train --watch`, and
what a folder costs that holds many copies of one message.
"""

import os
import time

from bench import clocks
from tests.support.dovecot import Dovecot
from tests.support.mail import message, newsletter
from tests.support.processes import eventually
from tests.support.site import Site

SIZES, CHANGES = (2000, 80_000, 500_000), 10
COPIES = (8000, 50_000)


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


def cost_of_copies(count):
    """In CPU-seconds, by step. Each second of arrival has ten copies, as in a mail loop."""
    with Dovecot() as server, Site() as site:
        ada, raw = server.user(), newsletter(1)
        ada.everything_in("INBOX")
        for number in range(count):
            file, arrived = ada.maildir / "cur" / f"{number}:2,S", time.time() - number // 10
            file.write_bytes(raw)
            os.utime(file, (arrived, arrived))
        site.configure(imap={"accounts": [ada.account]})

        def cpu(*argv):
            return clocks.cost(lambda: site.execute(*argv, check=True)).cpu

        costs = {"import": cpu("train")}
        ada.imap.select_folder("INBOX")
        ada.imap.move("1:*", "Rubbish")
        costs["move"] = cpu("train")
        ada.imap.select_folder("Rubbish")
        ada.imap.delete_messages("1:*", silent=True)
        ada.imap.expunge()
        costs["deletion"] = cpu("train")
        return costs | {"learn": cpu("learn", "--spam", site.folder([raw] * count))}


def main(_folder):
    for count in COPIES:
        costs = ", ".join(f"{step} {seconds:.1f}" for step, seconds in cost_of_copies(count).items())
        print(f"{count:,} copies of one message, in CPU-seconds: {costs}")
    for count in SIZES:
        with Dovecot() as server, Site() as site:
            ada = server.user()
            fill(ada, count)
            site.configure(imap={"accounts": [ada.account]})
            first, peak = clocks.seconds_and_memory(site, "train")
            print(f"{count:,} messages: import {first:.0f} s in {peak:.0f} MB")
            print(f"  one change {cost_of_a_change(site, ada):.2f} CPU-seconds")
