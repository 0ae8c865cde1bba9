"""What the server tells of its work: the access log, and the counts behind /metrics."""

import os
import select
from bisect import bisect_left
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from http import HTTPStatus
from multiprocessing.sharedctypes import RawArray
from time import gmtime, perf_counter, strftime
from urllib.parse import quote

import numpy as np
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mgmi.cli.server.bodies import Health
from mgmi.model.serving.recommender import Recommendations

BOUNDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0, float("inf"))
"""The buckets of the time that a list takes, in seconds."""
COUNTERS = {
    "popular_answers": "Lists for which no item and no user was known.",
    "answers_with_unknown_items": "Lists for clicks of which the run did not know all.",
    "refused_connections": "Connections past the limit, which got a 503.",
    "dropped_connections": "Connections that were closed for bringing no whole request in time.",
    "lost_log_lines": "Lines that the access log could not take without waiting.",
    "reloads": "Changes to a new run.",
    "failed_reloads": "Runs and stock lists that did not load, so that the old ones were kept.",
}


class Metrics:
    """Counts in memory that forked processes share. Each writes to its own `row`, with no lock."""

    def __init__(self, rows: int = 1) -> None:
        keys: list[int | str] = [*map(int, HTTPStatus), *map(str, BOUNDS), "seconds", *COUNTERS]
        self.columns = {key: column for column, key in enumerate(keys)}
        self.cells, self.row = RawArray("d", rows * len(keys)), 0

    def add(self, key: int | str, amount: float = 1) -> None:
        self.cells[self.row * len(self.columns) + self.columns[key]] += amount

    def count_list(self, result: Recommendations) -> None:
        if result.popular:
            self.add("popular_answers")
        if result.unknown:
            self.add("answers_with_unknown_items")

    def count_time(self, seconds: float) -> None:
        self.add(str(BOUNDS[bisect_left(BOUNDS, seconds)]))
        self.add("seconds", seconds)

    def text(self, health: Health) -> bytes:
        """Return the totals in Prometheus's format."""
        cells = np.frombuffer(self.cells).reshape(-1, len(self.columns))
        registry = CollectorRegistry()
        registry.register(Totals(dict(zip(self.columns, cells.sum(0), strict=True)), health))
        return generate_latest(registry)


class Totals:
    """A Prometheus collector of one moment's counts."""

    def __init__(self, counts: dict[int | str, float], health: Health) -> None:
        self.counts, self.health = counts, health

    def collect(self) -> Iterator[Metric]:
        counts, health = self.counts, self.health
        answers = CounterMetricFamily("mgmi_requests", "Requests answered.", labels=["status"])
        for status in map(int, HTTPStatus):
            if counts[status] or status in (200, 422, 500, 503):
                answers.add_metric([str(status)], counts[status])
        yield answers
        bounds = [str(bound).replace("inf", "+Inf") for bound in BOUNDS]
        below = np.cumsum([counts[str(bound)] for bound in BOUNDS])
        yield HistogramMetricFamily(
            "mgmi_recommend_seconds",
            "The time from reading a request's headers to sending its list.",
            buckets=list(zip(bounds, below, strict=True)),
            sum_value=counts["seconds"],
        )
        for name, text in COUNTERS.items():
            yield CounterMetricFamily(f"mgmi_{name}", text, counts[name])
        run = GaugeMetricFamily("mgmi_run_info", "The run being served.", labels=["run", "model"])
        run.add_metric([health.run, health.model], 1)
        yield run
        if (age := health.data_age_seconds) is not None:
            yield GaugeMetricFamily("mgmi_data_age_seconds", "Since the run's latest event.", age)


class Monitor:
    """Middleware that counts each answer, and writes a line for it to the descriptor `log`."""

    def __init__(self, app: ASGIApp, metrics: Metrics, log: int | None = None) -> None:
        self.app, self.metrics, self.log = app, metrics, log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, status = perf_counter(), 500

        def sending(message: Message) -> Awaitable[None]:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        try:
            await self.app(scope, receive, sending)
        finally:
            seconds = perf_counter() - start
            self.metrics.add(status)
            if status == 200 and scope["method"] == "POST":
                self.metrics.count_time(seconds)
            if self.log is not None:
                self.write(self.log, line_of(scope, status, seconds))

    def write(self, log: int, line: str) -> None:
        """A log that is full, or that nobody reads, loses lines and holds up no answer."""
        with suppress(OSError):
            if select.select([], [log], [], 0)[1]:
                os.write(log, line.encode())
                return
        self.metrics.add("lost_log_lines")


def line_of(scope: Scope, status: int, seconds: float) -> str:
    """The query and the body are left out, as they may name a user."""
    now, client = strftime("%Y-%m-%dT%H:%M:%SZ", gmtime()), (scope["client"] or "-")[0]
    path = quote(scope["path"][:200])
    return f"{now} {client} {scope['method']} {path} {status} {1000 * seconds:.1f}ms\n"
