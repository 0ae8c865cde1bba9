import json
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file

from mgmi.model import fit

# Dropout and the contrastive loss draw noise for a rank's own rows, so ranks would differ by it.
SETTINGS = {"dim": 16, "epochs": 1, "min_steps": 10, "negatives": 200, "dropout": 0, "kappa": 0}


def test_two_ranks_learn_what_one_does(sample_store, tmp_path):
    out = shutil.copytree(sample_store.path, tmp_path / "out")
    alone = fit(out, settings=SETTINGS, rerank=False, device="cpu")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["-m", "mgmi.cli", "fit", out, "--no-rerank", "--json", "--device=cpu"]
    command += [f"--set={key}={value}" for key, value in SETTINGS.items()]
    printed = subprocess.run([*torchrun, *command], capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    together = json.loads(printed.stdout)

    assert sorted(path.name for path in (out / "runs").iterdir()) == ["mgmi", "mgmi-2"]
    assert together["test"]["P@20"] == pytest.approx(alone.record.test["P@20"], abs=1)
    one, two = (
        load_file(out / "runs" / name / "weights.safetensors")["item_embedding.weight"]
        for name in ("mgmi", "mgmi-2")
    )
    # Not 0, as bfloat16 rounds a half batch otherwise than a whole one.
    assert (one - two).norm() / one.norm() < 0.05
