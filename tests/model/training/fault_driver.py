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

import numpy as np
import torch

import mgmi.features.store.views
import mgmi.model.experiments.compare  # noqa: F401
from mgmi.cli.main import main
from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.model.networks.mgmi.network import Mgmi
from mgmi.model.networks.mgmi.settings import MgmiSettings
from mgmi.model.training.epochs import train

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


def load_kernels():
    sessions, unknown = (
        Csr(np.array([0, 2]), np.arange(2, dtype=np.int32)),
        Csr(np.zeros(3, int), np.empty(0, np.int32)),
    )
    features = {"category": unknown, "price_level": unknown}
    history = History.of(Sessions(sessions), features, np.ones(2, bool))
    network = Mgmi(MgmiSettings(dim=8, epochs=1), history)
    train(network, Targets.to_score(history.log, history.is_target), 0, None)


if __name__ == "__main__":
    torch.set_num_threads(1)
    load_kernels()
    for line in sys.stdin:
        started = [start(job) for job in json.loads(line)]
        print(json.dumps([finish(*each) for each in started]), flush=True)
