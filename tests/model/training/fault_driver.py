"""Runs mgmi commands for test_faults.py, each in a fork that need not import torch again.

A line of stdin is a JSON list of jobs to run at once, and a line of stdout says how they ended.
Nothing here may use Polars before a fork, as its threads would be missing in the child.
"""

import json
import multiprocessing
import os
import resource
import signal
import sys

import torch

import mgmi.features.store.views
import mgmi.model.experiments.compare  # noqa: F401
from mgmi.cli.main import main
from mgmi.features import Store
from mgmi.model.runs.plan import make_plan
from mgmi.model.training.selection import validate

FORK = multiprocessing.get_context("fork")
FAULTS = {
    # Nothing handles SIGALRM, so it ends the process as abruptly as SIGKILL does.
    "kill": lambda delay: signal.setitimer(signal.ITIMER_REAL, delay),
    # A limit on file size makes writes fail as on a full disk.
    "full disk": lambda room: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
}


def run(pipe, touches, arguments, fault=None, moment=None, amount=None):
    """Moments count the changes to the store, so a fault comes where it can do harm."""

    def watch(event, details):
        writes = event == "open" and details[2] & os.O_CREAT
        changes = writes or event in ("os.mkdir", "os.rename", "os.remove")
        if changes and str(details[0]).startswith(arguments[1]):
            if touches.value == moment:
                FAULTS[fault](amount)
            touches.value += 1

    os.dup2(pipe, 1), os.dup2(pipe, 2)
    sys.addaudithook(watch)
    sys.argv[1:] = arguments
    main()


def start(job):
    (reader, writer), touches = os.pipe(), FORK.RawValue("i")
    child = FORK.Process(target=run, args=(writer, touches), kwargs=job)
    child.start()
    os.close(writer)
    return child, reader, touches


def finish(child, reader, touches):
    with os.fdopen(reader) as pipe:
        printed = pipe.read()
    child.join()
    return {"code": child.exitcode, "printed": printed, "moments": touches.value}


if __name__ == "__main__":
    torch.set_num_threads(1)
    store = Store.open(sys.argv[1])
    validate(store, make_plan(store, changes={"dim": 8, "epochs": 1}), torch.device("cpu"))
    for line in sys.stdin:
        started = [start(job) for job in json.loads(line)]
        print(json.dumps([finish(*each) for each in started]), flush=True)
