"""Figures for Prometheus. A `model` label is the name of a model in the store, or empty, so series stay bounded."""

from __future__ import annotations

from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import Counter, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from ollaya.runtime.scheduler import Loaded

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    def __init__(self, loaded: Callable[[], Iterable[Loaded]]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._loaded = loaded
        self._in_flight: Tally[str] = Tally()  # it keeps every label in use, at zero when idle
        self._decisions = Counter("ollaya_decisions", "States decided, by outcome", ["model", "code"], registry=None)
        self._eval = _histogram("ollaya_eval_duration_seconds", "Tokenising, the forward pass and calibration")
        self._load = _histogram("ollaya_load_duration_seconds", "Loading a model")

    @contextmanager
    def in_flight(self, model: str) -> Iterator[None]:
        self._in_flight[model] += 1
        try:
            yield
        finally:
            self._in_flight[model] -= 1

    def answered(self, model: str, seconds: float) -> None:
        self._decisions.labels(model, "OK").inc()
        self._eval.labels(model).observe(seconds)

    def failed(self, model: str, code: str) -> None:
        self._in_flight[model] += 0
        self._decisions.labels(model, code).inc()

    def was_loaded(self, model: str, seconds: float) -> None:
        self._in_flight[model] += 0
        self._load.labels(model).observe(seconds)

    def forget_where(self, is_gone: Callable[[str], bool]) -> None:
        for model in [model for model, busy in self._in_flight.items() if model and not busy and is_gone(model)]:
            del self._in_flight[model]
            for series in (self._decisions, self._eval, self._load):
                series.remove_by_labels({"model": model})

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        loaded = list(self._loaded())
        running = Tally(name for entry in loaded for name in entry.runner.running_for())
        queued = {(model,): max(count - running[model], 0) for model, count in self._in_flight.items()}
        in_flight = {(model,): count for model, count in self._in_flight.items()}
        devices = {(str(entry.model.name), entry.runner.placement.device): 1 for entry in loaded}
        sizes = {(str(entry.model.name),): entry.runner.placement.size for entry in loaded}
        yield _gauge("ollaya_requests_in_flight", "Requests waiting or running", in_flight)
        yield _gauge("ollaya_requests_queued", "Requests waiting", queued)
        yield _gauge("ollaya_model_loaded", "1 for each loaded model", devices, "device")
        yield _gauge("ollaya_model_memory_bytes", "Estimated RAM and VRAM", sizes)
        for series in (self._decisions, self._eval, self._load):
            yield from series.collect()


def _histogram(name: str, meaning: str) -> Histogram:
    return Histogram(name, meaning, ["model"], buckets=BOUNDS, registry=None)


def _gauge(name: str, meaning: str, values: Mapping[tuple[str, ...], int], *labels: str) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=["model", *labels])
    for key, value in values.items():
        family.add_metric(key, value)
    return family
