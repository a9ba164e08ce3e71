"""Prometheus metrics. No label holds anything that a client wrote."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 600


class Metrics:
    def __init__(self, queue_length: Callable[[], float]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "accel_requests", "Status 499 is a hang-up.", ["path", "status"], registry=registry
        )
        self.seconds = Histogram(
            "accel_request_seconds", "Of successes", ["path"], registry=registry, buckets=_SECONDS
        )
        self.characters = Counter("accel_characters", "Of translated texts", registry=registry)
        self.flags = Counter("accel_flags", "Doubtful translations", ["reason"], registry=registry)
        queue = Gauge("accel_queue_length", "Requests accepted and not done", registry=registry)
        queue.set_function(queue_length)
