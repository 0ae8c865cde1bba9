"""The `mgmi` command. Commands import their libraries when called, so start-up stays instant."""

import atexit
import errno
import gc
import io
import logging
import math
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from mgmi.cli.commands import (
    compare,
    distil,
    etl,
    evaluate,
    export,
    fit,
    info,
    models,
    promote,
    recommend,
    report,
    sample,
    serve,
    signals,
    sql,
    tags,
    tune,
    update,
)
from mgmi.cli.render.output import note
from mgmi.features.errors import InputError, interruptible
from mgmi.features.io.machine import cpu_quota

log = logging.getLogger("mgmi")

NO_ROOM = ". Make room on the disk, and run this again. What was finished is unharmed."

app = typer.Typer(
    help="From raw shop logs to next-item recommendations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(sample.sample)
app.command()(etl.etl)
app.command()(info.info)
app.command()(sql.sql)
app.command()(fit.fit)
app.command()(models.models)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(tune.tune)
app.command()(signals.signals)
app.command()(recommend.recommend)
app.command()(export.export)
app.command()(distil.distil)
app.command()(serve.serve)
app.command()(update.update)
app.command()(promote.promote)
app.command()(promote.prune)
app.command()(update.forget)
app.command()(report.report)
app.add_typer(tags.app, name="tags")


def main() -> None:
    atexit.register(gc.freeze)  # Collecting torch's and numba's modules at exit takes a second.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Ids and titles print whatever the locale.
    if quota := cpu_quota():  # torch and numpy would start a thread for each visible processor.
        os.environ.setdefault("OMP_NUM_THREADS", str(quota))
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        with unwind_on_termination(), interruptible():
            app()
    except KeyboardInterrupt:
        sys.exit(130)
    except (InputError, OSError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        note(f"error: {error}{NO_ROOM * full}")
        sys.exit(2)


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Let SIGTERM and SIGHUP remove drafts as Ctrl-C does, and then end the process."""
    received, since = 0, -math.inf

    def unwind(number: int, frame: object) -> None:
        nonlocal received, since
        # `timeout` sends two at once, and the second must not cut the cleaning short.
        if time.monotonic() > since + 1:
            received, since = number, time.monotonic()
            sys.exit(128 + number)

    # One that is ignored, as under nohup, stays ignored.
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received)
