"""Repeating a few pieces of markup must never take memory out of proportion. bench/extremes.py times the same."""

import os
import resource

from hypothesis import given, settings
from hypothesis import strategies as st

from milter_nb.mail.extract import Reader
from tests.support.mail import repetitive
from tests.support.processes import memory


@settings(max_examples=150)
@given(st.integers())
def test_reading_takes_memory_in_proportion_to_the_message(seed):
    raw = repetitive(seed, 300_000)
    if not (pid := os.fork()):
        status = 1
        try:
            allowed = int(memory(os.getpid(), "VmData") * 2**20) + (20 << 20) + 100 * len(raw)
            resource.setrlimit(resource.RLIMIT_DATA, (allowed, allowed))
            Reader().extract(raw)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(pid, 0)[1] == 0
