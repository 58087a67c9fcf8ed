"""Prometheus metrics. Workers count in files that any of them can add up. No label holds a caller's text."""

import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import TypeVar, get_args

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from nextwatch.serving.answers import Health, Recommendation
from nextwatch.serving.feature_log.audit import AuditReport
from nextwatch.serving.http.probes import State
from nextwatch.serving.http.schemas import Problem, Written
from nextwatch.store import clock

Label = TypeVar("Label")

# prometheus_client reads this when it is imported.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

_CALL_BUCKETS = (0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_STAGE_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.025, 0.1, 0.5)


class _Timings(Histogram):
    def observe_all(self, seconds: list[float]) -> None:
        """A request has a dozen timings, and `observe` takes 4 µs for each."""
        self._sum.inc(sum(seconds))
        for bucket, count in enumerate(np.bincount(np.searchsorted(self._upper_bounds, seconds)).tolist()):
            self._buckets[bucket].inc(count)


class Metrics:
    """Calls are noted in memory, and counted in bulk by `publish`."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._calls = self._counter("http_requests", "Calls, refused ones too", "endpoint", "status")
        self._seconds = self._timings("http_request", "Calls that succeeded", "endpoint", _CALL_BUCKETS)
        self._stages = self._timings("stage", "The scorer's stages", "stage", _STAGE_BUCKETS)
        self._fallbacks = self._counter("fallbacks", "Answers given without a part", "part")
        self._rows = self._counter("rows", "Rows posted", "table", "outcome")
        self._logged = self._counter("feature_log_written", "Requests written to the feature log")
        self._dropped = self._counter("feature_log_dropped", "Requests that the feature log lost", "reason")
        self._buffered = self._summed("feature_log_buffered", "Requests waiting for the feature log")
        self._outdated = self._summed("workers_on_old_model", "Workers that could not load the live model")
        self._summed("workers", "Workers that are running").set(1)
        self._new_calls: deque[tuple[tuple[str, int], float]] = deque()
        self._new_stages: deque[tuple[str, float]] = deque()
        self._published, self._publishing = Health(None, None, 0, {}, 0), threading.Lock()

    def note_call(self, endpoint: str, status: int, seconds: float) -> None:
        self._new_calls.append(((endpoint, status), seconds))

    def note_answer(self, answer: Recommendation) -> None:
        self._new_stages.extend(answer.seconds.items())
        for part in answer.degraded:
            self._fallbacks.labels(part).inc()

    def note_rows(self, table: str, written: Written) -> None:
        for outcome in ("accepted", "duplicates", "rejected"):
            self._rows.labels(table, outcome).inc(getattr(written, outcome))

    def publish(self, read_health: Callable[[], Health]) -> None:
        with self._publishing:
            for (endpoint, status), seconds in _take(self._new_calls).items():
                self._calls.labels(endpoint, status).inc(len(seconds))
                if status == 200:
                    self._seconds.labels(endpoint).observe_all(seconds)
            for stage, seconds in _take(self._new_stages).items():
                self._stages.labels(stage).observe_all(seconds)
            before, health = self._published, read_health()
            self._published = health
            self._logged.inc(health.logged - before.logged)
            for reason, count in health.dropped.items():
                self._dropped.labels(reason).inc(count - before.dropped.get(reason, 0))
            self._buffered.set(health.buffered)
            self._outdated.set(bool(health.model and health.model_error))

    def render(self, state: State, audit: AuditReport | None) -> bytes:
        metrics = [*self._collect(), *_of_workspace(state, audit)]
        return generate_latest(SimpleNamespace(collect=lambda: metrics))

    def totals(self) -> dict[str, list[dict[str, str | float]]]:
        """Every worker's counts, by the metric's name: a row for each set of labels, with its `value`."""
        totals = defaultdict(list)
        for sample in (sample for metric in self._collect() for sample in metric.samples):
            totals[sample.name.removeprefix("nextwatch_")].append(sample.labels | {"value": sample.value})
        return totals

    def _collect(self) -> list[Metric]:
        is_shared = SHARED_FOLDER in os.environ
        counts = MultiProcessCollector(None) if is_shared else self._registry  # type: ignore[no-untyped-call]
        return list(counts.collect())

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"nextwatch_{name}", text, labels, registry=self._registry)

    def _summed(self, name: str, text: str) -> Gauge:
        return Gauge(f"nextwatch_{name}", text, registry=self._registry, multiprocess_mode="livesum")

    def _timings(self, name: str, text: str, label: str, buckets: tuple[float, ...]) -> _Timings:
        return _Timings(f"nextwatch_{name}_seconds", text, [label], registry=self._registry, buckets=buckets)


def _take(noted: deque[tuple[Label, float]]) -> dict[Label, list[float]]:
    """Other threads may go on adding."""
    taken = defaultdict(list)
    for _ in range(len(noted)):
        label, seconds = noted.popleft()
        taken[label].append(seconds)
    return taken


def _of_workspace(state: State, audit: AuditReport | None) -> Iterator[Metric]:
    """As it is now. What is not known is left out."""
    problems = GaugeMetricFamily("nextwatch_problem", "What /readyz reports", labels=["problem"])
    for problem in get_args(Problem):
        problems.add_metric([problem], problem in state.readiness().problems)
    yield problems
    if state.scorer.model:
        model = GaugeMetricFamily("nextwatch_model_info", "The model being served", labels=["model"])
        model.add_metric([state.scorer.model], 1)
        yield model
    yield from _gauge("posterior_age_seconds", "Of the stalest posterior in use", _age(state.scorer.learned_at))
    yield from _gauge("online_position", "The newest commit that the online store has", state.online_position)
    if log := state.log:
        yield from _gauge("log_position", "The newest commit", log.position)
        yield from _gauge("last_event_age_seconds", "Since events were last committed", _age(log.last_event_at))
        yield from _gauge("model_age_seconds", "Since the model being served was trained", _age(log.served_model_at))
    if audit:
        yield from _gauge("audit_requests", "Requests that the last audit compared", audit.requests)
        yield from _gauge("audit_values", "Values that the last audit compared", audit.values)
        yield from _gauge("audit_mismatches", "Values that differed between serving and training", audit.mismatches)
        yield from _gauge("audit_with_defaults", "Requests that had no online store", audit.with_defaults)


def _gauge(name: str, text: str, value: float | None) -> list[Metric]:
    return [] if value is None else [GaugeMetricFamily(f"nextwatch_{name}", text, value)]


def _age(micros: int | None) -> float | None:
    return None if micros is None else (clock.now() - micros) / clock.SECOND
