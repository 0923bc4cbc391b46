"""The slowest and the largest of many repetitive messages, at sizes up to the limit."""

import os
import time

from hypothesis import HealthCheck, given, settings

from milter_nb.mail.extract import MAX_MESSAGE_BYTES, Reader
from tests.support.mail import hostile, repetitive
from tests.support.processes import memory

DRAWS = {500_000: 400, 10 << 20: 200, MAX_MESSAGE_BYTES: 60}


def cost(raw):
    """Seconds and MB, in a process of its own. The memory is the message and what reading it adds."""
    began, before = time.perf_counter(), memory(os.getpid(), "RssAnon")
    if not (pid := os.fork()):
        Reader().extract(raw)
        os._exit(0)
    usage = os.wait4(pid, 0)[2]
    return time.perf_counter() - began, (usage.ru_maxrss + len(raw) / 1024) / 1024 - before


def worst_of(size, draws):
    costs = []

    @settings(
        max_examples=draws, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    @given(repetitive(size))
    def draw(raw):
        costs.append((*cost(raw), raw[:130], raw[len(raw) // 4 :][:50], raw[-50:]))

    draw()
    return costs


def report(title, costs):
    print(f"{title}: slowest {max(costs)}")
    print(f"  largest {max(costs, key=lambda each: each[1])}")


def main(_folder):
    report("the tests' extreme messages", [(*cost(make()), name) for name, make in hostile("The end").items()])
    for size, draws in DRAWS.items():
        report(f"{draws} of {size:,} bytes", worst_of(size, draws))
