"""Memory that the daemon's processes share: a row of counters and a heartbeat for each worker."""

import mmap
import time
from bisect import bisect_left

from milter_nb.policy.verdict import Reason, Verdict

OUTCOMES = ("untrained", "ham", "spam", "quarantine", "reject", "unscored", "error")
#: Upper bounds of the scan-time histogram, in seconds.
BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.0, float("inf"))

# The columns of a row.
_BEAT, _SECONDS, _RESTARTS = range(3)
_OUTCOMES = {name: 3 + index for index, name in enumerate(OUTCOMES)}
_BUCKETS = 3 + len(OUTCOMES)
_ROW = _BUCKETS + len(BUCKETS)


class Counters:
    def __init__(self, workers: int) -> None:
        self._cells = memoryview(mmap.mmap(-1, 8 * _ROW * workers)).cast("d")

    def beat(self, worker: int) -> None:
        self._cells[worker * _ROW + _BEAT] = time.monotonic()

    def silence(self, worker: int) -> float:
        return time.monotonic() - self._cells[worker * _ROW + _BEAT]

    def count(self, worker: int, verdict: Verdict, seconds: float) -> None:
        row, cells = worker * _ROW, self._cells
        cells[row + _OUTCOMES["error" if verdict.reason is Reason.ERROR else verdict.outcome]] += 1
        cells[row + _SECONDS] += seconds
        cells[row + _BUCKETS + bisect_left(BUCKETS, seconds)] += 1

    def count_restart(self, worker: int) -> None:
        self._cells[worker * _ROW + _RESTARTS] += 1

    def outcomes(self) -> dict[str, float]:
        return {name: self._total(column) for name, column in _OUTCOMES.items()}

    def times(self) -> tuple[list[float], float]:
        """The count in each bucket, and the sum of all times."""
        return [self._total(_BUCKETS + index) for index in range(len(BUCKETS))], self._total(_SECONDS)

    def restarts(self) -> float:
        return self._total(_RESTARTS)

    def _total(self, column: int) -> float:
        return sum(self._cells[column::_ROW])
