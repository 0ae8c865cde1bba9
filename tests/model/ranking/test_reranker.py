import subprocess
import sys

import pytest

FIT_ON_MANY_ITEMS = """
import resource
import numpy as np, torch
from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.history import History
from mgmi.features.dataset.held_out import HeldOut
from mgmi.features.dataset.sessions import Sessions
from mgmi.model.baselines.popularity import SessionPop
from mgmi.model.nn.hardware import reuse_freed_memory
from mgmi.model.training.reranking import fit_rerankers
from mgmi.model.settings import Settings

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

items = 250_000
sessions = Csr(np.arange(0, items + 1, 5), np.arange(items, dtype=np.int32))
unknown = Csr(np.zeros(items + 1, np.int64), np.empty(0, np.int32))
wanted = np.ones(items, bool)
history = History.of(Sessions(sessions), {"category": unknown, "price_level": unknown}, wanted)
model = SessionPop(Settings(), history)
torch.set_num_threads(1)
reuse_freed_memory()
fit_rerankers(model, HeldOut.of(history, history, np.arange(250)), 0)
before = peak()
fit_rerankers(model, HeldOut.of(history, history, np.arange(1_250)), 0)
print(peak() - before)
"""


@pytest.mark.slow
def test_its_fit_does_not_hold_a_row_of_scores_for_each_target():
    """Such a row is a megabyte here. The candidates of 4,000 more targets take 40 in all."""
    grown = int(subprocess.check_output([sys.executable, "-c", FIT_ON_MANY_ITEMS], timeout=200))
    assert grown < 500e6
