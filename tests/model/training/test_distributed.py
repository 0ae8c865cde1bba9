"""Two CPU ranks on loopback, under the real torchrun."""

import json
import subprocess
import sys

import pytest
from safetensors.torch import load_file

from mgmi import etl
from mgmi.model import fit

pytestmark = pytest.mark.slow

# These draw noise for a rank's own rows, so ranks would differ by it.
QUIET = {"dropout": 0, "kappa": 0, "hide_ids": 0}
SETTINGS = {"dim": 16, "epochs": 1, "min_steps": 10, "negatives": 200, **QUIET}

SEVERAL_FITS = """
import os, subprocess, sys, time
from mgmi.model import fit

for model, negatives in [("mgmi", 0), ("mgmi", 20), ("cohhn", 20), ("lessr", 20)]:
    settings = {"dim": 8, "min_steps": 3, "catch_up_epochs": 1, "negatives": negatives}
    fit(sys.argv[1], model, epochs=1, settings=settings, rerank=False, device="cpu")
deadline = time.monotonic() + 10  # Linux lists a thread for a moment after its end.
while "gloo" in subprocess.getoutput(f"cat /proc/{os.getpid()}/task/*/comm"):
    assert time.monotonic() < deadline, "a thread of the process group is left"
"""


def torchrun(*command):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    printed = subprocess.run([*launcher, *command], capture_output=True, text=True, timeout=200)
    assert printed.returncode == 0, printed.stderr
    return printed.stdout


def test_two_ranks_learn_what_one_does(out):
    alone = fit(out, settings=SETTINGS, rerank=False, device="cpu")
    changes = [f"--set={key}={value}" for key, value in SETTINGS.items()]
    command = ["-m", "mgmi.cli", "fit", out, "--no-rerank", "--json", "--device=cpu", *changes]
    together = json.loads(torchrun(*command))

    assert sorted(path.name for path in (out / "runs").iterdir()) == ["mgmi", "mgmi-2"]
    assert together["test"]["P@20"] == pytest.approx(alone.record.test["P@20"], abs=1)
    one, two = (
        load_file(out / "runs" / name / "weights.safetensors")["item_embedding.weight"]
        for name in ("mgmi", "mgmi-2")
    )
    # Not 0, as bfloat16 rounds a half batch otherwise than a whole one.
    assert (one - two).norm() / one.norm() < 0.05


def test_fits_that_read_all_items_or_some_follow_each_other_and_leave_no_thread(tmp_path):
    """A thread that is left aborts the process at exit, though only now and then."""
    store = etl.build("cosmetics", etl.sample(tmp_path / "raw", events=3_000), tmp_path / "out")
    (script := tmp_path / "fits.py").write_text(SEVERAL_FITS)
    torchrun(script, store.path)
    assert len(list(store.path.glob("runs/*/run.json"))) == 4
