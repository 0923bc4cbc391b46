"""CPU time and time by the clock."""

import os
import resource
import subprocess
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.support.processes import children


class Cost(NamedTuple):
    cpu: float
    wall: float


def cost(job):
    """Of the commands that `job` runs, start-up included."""
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    job()
    return Cost(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, time.perf_counter() - wall)


def seconds(site, *argv, rounds=1):
    return median(cost(lambda: site.execute(*argv, check=True)).wall for _ in range(rounds))


def seconds_and_memory(site, *argv):
    """The second is its peak, in MB."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen([*site.command, *map(str, argv)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
            time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - began, peak / 1024


def server_cpu(server):
    """Seconds used so far by its processes and their descendants."""
    pids, ticks = [process.pid for process in server.processes], 0
    for pid in pids:
        pids += children(pid)
        ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")
