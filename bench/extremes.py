"""The slowest and the largest of many repetitive messages, at sizes up to the limit."""

import os
import time

from milter_nb.mail.extract import MAX_MESSAGE_BYTES, Reader
from tests.support.mail import hostile, repetitive
from tests.support.processes import memory

DRAWS = {500_000: 1000, 10 << 20: 400, MAX_MESSAGE_BYTES: 200}


def cost(raw):
    """Seconds and MB, in a process of its own. The memory is the message and what reading it adds."""
    began, before = time.perf_counter(), memory(os.getpid(), "RssAnon")
    if not (pid := os.fork()):
        Reader().extract(raw)
        os._exit(0)
    usage = os.wait4(pid, 0)[2]
    return time.perf_counter() - began, (usage.ru_maxrss + len(raw) / 1024) / 1024 - before


def report(title, costs):
    print(title)
    for worst in (max(costs), max(costs, key=lambda each: each[1])):
        print("  {:.2f} s, {:.0f} MB: {}".format(*worst))


def main(_folder):
    report("the tests' extreme messages", [(*cost(make()), name) for name, make in hostile("The end").items()])
    for size, draws in DRAWS.items():
        report(f"{draws} of {size:,} bytes", [(*cost(repetitive(seed, size)), f"seed {seed}") for seed in range(draws)])
