"""Prometheus metrics, summed over the workers."""

import threading
import time
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from milter_nb.config.settings import Settings
from milter_nb.config.values import Address
from milter_nb.daemon.counters import BUCKETS, Counters
from milter_nb.errors import MilterNBError
from milter_nb.modelfile import folder


def serve(settings: Settings, address: Address, counters: Counters) -> None:
    registry = CollectorRegistry()
    registry.register(_Collector(settings, counters))
    try:
        start_http_server(address.port, address.host, registry)
    except OSError as error:
        raise MilterNBError(f"no metrics on port {address.port}: {error.strerror}; change metrics.listen") from None
    threading.Event().wait()


class _Collector(Collector):
    def __init__(self, settings: Settings, counters: Counters) -> None:
        self.settings, self.counters = settings, counters

    def collect(self) -> Iterator[Metric]:
        outcomes = self.counters.outcomes()
        yield CounterMetricFamily("milter_nb_errors", "Messages passed because the scan failed", outcomes.pop("error"))
        verdicts = CounterMetricFamily("milter_nb_messages", "Messages by verdict", labels=["verdict"])
        for name, count in outcomes.items():
            verdicts.add_metric([name], count)
        yield verdicts
        counts, seconds = self.counters.times()
        bounds = [str(bound).replace("inf", "+Inf") for bound in BUCKETS]
        buckets = list(zip(bounds, accumulate(counts), strict=True))
        yield HistogramMetricFamily("milter_nb_scan_seconds", "From end of message to answer", buckets, seconds)
        yield CounterMetricFamily("milter_nb_worker_restarts", "Workers replaced", self.counters.restarts())
        if facts := folder.installed(self.settings.state_dir).facts:
            yield GaugeMetricFamily("milter_nb_model_age_seconds", "Since it was published", time.time() - facts.built)
            yield CounterMetricFamily("milter_nb_corrections", "Verdicts and labels overturned", facts.corrections)
