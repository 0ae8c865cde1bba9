"""Running the server: one process loads the run and watches it, and forks those that answer."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import c_byte
from dataclasses import dataclass
from functools import partial
from multiprocessing.process import BaseProcess
from os import PathLike
from pathlib import Path
from typing import Any

from fastapi.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp

from mgmi.cli.server.app import create_app, is_local
from mgmi.cli.server.monitoring import Metrics, Monitor
from mgmi.cli.server.sources import RunSource, Stock
from mgmi.cli.server.worker import STOP_SECONDS, Order, Worker
from mgmi.features.errors import InputError
from mgmi.features.io.machine import usable_cpus
from mgmi.model.nn.hardware import at_most_threads, reuse_freed_memory
from mgmi.model.serving.recommender import Recommender

log = logging.getLogger("mgmi")

LOOK_SECONDS = 0.5
"""How often the run, the stock lists and the workers are looked at."""
GENERATIONS = 32
"""So many sets of workers can be alive at once. A set retires within 20 seconds."""
STDOUT = 1
FORK = multiprocessing.get_context("fork")


# Each core gets a process. A forked one could not use its parent's OpenMP threads anyway.
@at_most_threads(1)
def serve(
    run: str | PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8000,
    allowed_hosts: Sequence[str] = (),
    token: str | None = None,
    *,
    workers: int | None = None,
    only: str | PathLike[str] | None = None,
    exclude: str | PathLike[str] | None = None,
    item: str | None = None,
    encoding: str = "utf-8",
    access_log: bool = True,
) -> None:
    """Serve a run until SIGTERM or Ctrl-C. SIGHUP loads the run and the stock lists again.

    Args:
        run: A run's folder, or a store for its live run. A newly promoted run then takes over.
        host: The address to listen on.
        port: Its port. 0 takes any free one.
        allowed_hosts: The names that a proxy sends. On a loopback address a request must name one
            of them or this machine, or a web page could read the answers under a name of its own.
        token: What a request with a `user_id` must send. Off the loopback address, or behind a
            proxy, such a request is refused without one.
        workers: How many processes answer. By default, one for each core.
        only: A file of the only items to recommend. It is read again when it changes.
        exclude: Such a file of items never to recommend.
        item: The column of item ids in those files.
        encoding: Their encoding.
        access_log: Write a line for each request to stdout.
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}. Give at least 1.")
    files = {rule: Path(path) for rule, path in {"only": only, "exclude": exclude}.items() if path}
    with listening(host, port, workers or usable_cpus()) as listeners:
        address, port = listeners[0].getsockname()[:2]
        name = f"[{address}]" if ":" in address else address
        exposed = bool(allowed_hosts) or not is_local(address)

        def app_of(recommender: Recommender, stock: Stock, metrics: Metrics) -> ASGIApp:
            app = create_app(
                recommender, token, exposed, out_of_stock=stock.blocked, metrics=metrics
            )
            if allowed_hosts or is_local(address):
                names = ["localhost", name, host, *allowed_hosts]
                app.add_middleware(TrustedHostMiddleware, allowed_hosts=names)
            return Monitor(app, metrics, STDOUT if access_log else None)

        sources = RunSource(Path(run)), Stock(files, item, encoding)
        supervisor = Supervisor(*sources, listeners, app_of)
        with supervisor.running():
            log.info(f"Serving at http://{name}:{port} (see /docs).")
            supervisor.watch()


@contextmanager
def listening(host: str, port: int, count: int) -> Iterator[list[socket.socket]]:
    """Open a socket on the port for each worker, so that the kernel deals connections out evenly.

    From one shared socket, the first worker to wake would take them all. The sockets outlive the
    workers, so no waiting connection is lost when those change.
    """
    with ExitStack() as stack:
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            with socket.socket(family) as probe:  # A port that another server shares is taken too.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(address)
                address = probe.getsockname()
            create = partial(socket.create_server, family=family, backlog=2048, reuse_port=True)
            listeners = [stack.enter_context(create(address)) for _ in range(count)]
        except (OSError, UnicodeError) as error:
            raise InputError(
                f'cannot listen on "{host}", port {port}: {error}. Try another --host or --port.'
            ) from None
        yield listeners


@dataclass
class Child:
    process: BaseProcess
    listener: socket.socket
    order: c_byte
    """An `Order`, in shared memory."""


class Supervisor:
    """Workers are forked once a run is loaded, so they share its arrays and answer at once.

    They must not use Polars or DuckDB, whose threads a fork leaves behind.
    """

    def __init__(
        self,
        source: RunSource,
        stock: Stock,
        listeners: list[socket.socket],
        app_of: Callable[[Recommender, Stock, Metrics], ASGIApp],
    ) -> None:
        self.source, self.stock, self.listeners, self.app_of = source, stock, listeners, app_of
        self.rows = range(1, 1 + GENERATIONS * len(listeners))
        self.metrics = Metrics(self.rows.stop)
        self.children: dict[int, Child] = {}
        """By each one's row of the metrics."""
        self.signals: set[int] = set()
        self.recommender = source.load(latest=True)
        for rule in stock.files:
            stock.read(rule, self.recommender)
        self.adopt(self.recommender)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Start the workers for a block, and note the signals that come meanwhile."""
        is_main = threading.current_thread() is threading.main_thread()
        before = {
            number: signal.signal(number, lambda number, frame: self.signals.add(number))
            for number in (signal.SIGTERM, signal.SIGHUP) * is_main
        }
        try:
            self.tend()
            yield
        finally:
            self.stop()
            for number, handler in before.items():
                signal.signal(number, handler)

    def watch(self) -> None:
        while True:
            time.sleep(LOOK_SECONDS)
            if signal.SIGTERM in self.signals:
                return
            asked = signal.SIGHUP in self.signals
            self.signals.discard(signal.SIGHUP)
            for rule in self.stock.files if asked else self.stock.changed():
                with self.keeping(f"the earlier list for --{rule}"):
                    self.stock.read(rule, self.recommender)
                    self.stock.mark(self.recommender)
            if self.source.has_changed() or asked:
                with self.keeping(f"the run {self.recommender.run.path}"):
                    self.adopt(self.source.load(latest=asked))
                    self.metrics.add("reloads")
            self.tend()

    @contextmanager
    def keeping(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Whatever is wrong with the new, the old still answers.
            self.metrics.add("failed_reloads")
            log.error(f"Kept {what}, as the new one does not load: {error}")

    def adopt(self, recommender: Recommender) -> None:
        """Have the next workers answer from this run, and the present ones retire."""
        self.stock.mark(recommender, anew=True)
        self.app, self.recommender = self.app_of(recommender, self.stock, self.metrics), recommender
        for child in self.children.values():
            child.order.value = Order.RETIRE
        gc.collect()  # An earlier run's memory is held by cycles.
        log.info(f"Using the run {recommender.run.path}")

    def tend(self) -> None:
        """Forget the workers that have ended, and start as many as are missing."""
        for row, child in list(self.children.items()):
            if (code := child.process.exitcode) is not None:
                del self.children[row]
                if child.order.value == Order.SERVE:
                    log.error(f"A worker ended with status {code}. Another takes its place.")
        served = [it.listener for it in self.children.values() if it.order.value == Order.SERVE]
        free = [row for row in self.rows if row not in self.children]
        for row, listener in zip(free, set(self.listeners) - set(served), strict=False):
            order: Any = FORK.RawValue(c_byte, Order.SERVE)
            arguments = row, listener, order, os.getpid()
            process = FORK.Process(target=self.work, args=arguments, daemon=True)
            process.start()
            self.children[row] = Child(process, listener, order)

    def work(self, row: int, listener: socket.socket, order: c_byte, parent: int) -> None:
        """Be a worker, until told otherwise or left alone."""
        for other in set(self.listeners) - {listener}:
            other.close()
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        gc.freeze()  # Or a collection would walk, and so copy, all of the parent's objects.
        reuse_freed_memory()
        self.metrics.row = row

        def wanted() -> Order:
            return Order(order.value) if os.getppid() == parent else Order.STOP

        Worker(self.app, self.metrics, wanted).run([listener])

    def stop(self) -> None:
        for listener in self.listeners:
            listener.close()
        for child in self.children.values():
            child.order.value = Order.STOP
        deadline = time.monotonic() + STOP_SECONDS + 1
        for child in self.children.values():
            child.process.join(max(deadline - time.monotonic(), 0))
            child.process.kill()
            child.process.join()
