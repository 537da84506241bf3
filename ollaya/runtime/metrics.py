"""Figures for Prometheus. A `model` label is the name of a model in the store, or empty, so series stay bounded.

The event loop owns them, so they are plain numbers: the library's own counters take locks on every decision.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from ollaya.runtime.scheduler import Loaded

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)  # seconds


class Histogram:
    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)
        self.total = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.total += seconds

    def buckets(self) -> list[tuple[str, float]]:
        return list(zip([*map(str, BOUNDS), "+Inf"], accumulate(self.counts), strict=True))


@dataclass(slots=True)
class Figures:
    """One model's. As a context manager, it counts a request in flight."""

    in_flight: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)  # by "OK" or error code
    evals: Histogram = field(default_factory=Histogram)
    loads: Histogram = field(default_factory=Histogram)

    def __enter__(self) -> Figures:
        self.in_flight += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self.in_flight -= 1


class Metrics:
    def __init__(self, loaded: Callable[[], Iterable[Loaded]]) -> None:
        self.of: defaultdict[str, Figures] = defaultdict(Figures)
        self._loaded = loaded

    def keep_only(self, models: Container[str]) -> None:
        for model in [model for model in self.of if model and model not in models and not self.of[model].in_flight]:
            del self.of[model]

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        resident = GaugeMetricFamily("ollaya_model_loaded", "1 for each loaded model", labels=["model", "device"])
        memory = GaugeMetricFamily("ollaya_model_memory_bytes", "Estimated RAM and VRAM", labels=["model"])
        running: Counter[str] = Counter()
        for stored, runner, _ in self._loaded():
            resident.add_metric([str(stored.name), runner.placement.device], 1)
            memory.add_metric([str(stored.name)], runner.placement.size)
            running.update(runner.running_for())
        in_flight = GaugeMetricFamily("ollaya_requests_in_flight", "Requests waiting or running", labels=["model"])
        queued = GaugeMetricFamily("ollaya_requests_queued", "Requests waiting", labels=["model"])
        decisions = CounterMetricFamily("ollaya_decisions", "States decided, by outcome", labels=["model", "code"])
        evals = HistogramMetricFamily("ollaya_eval_duration_seconds", "Evaluating a state", labels=["model"])
        loads = HistogramMetricFamily("ollaya_load_duration_seconds", "Loading a model", labels=["model"])
        for model, figures in self.of.items():
            for code, count in figures.outcomes.items():
                decisions.add_metric([model, code], count)
            if model:
                in_flight.add_metric([model], figures.in_flight)
                queued.add_metric([model], max(figures.in_flight - running[model], 0))
                evals.add_metric([model], figures.evals.buckets(), figures.evals.total)
                loads.add_metric([model], figures.loads.buckets(), figures.loads.total)
        yield from (in_flight, queued, resident, memory, decisions, evals, loads)
