"""Shortcuts give torch's own results, and a call leaves the process as it found it."""

import logging
import os
import random
import shutil
from pathlib import Path

import numpy as np
import optuna
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import mgmi
from mgmi.model.nn import hardware


def process_state():
    return {
        "environment": dict(os.environ),
        "threads": torch.get_num_threads(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "warn only": torch.is_deterministic_algorithms_warn_only_enabled(),
        "gradients": torch.is_grad_enabled(),
        "random": (torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())),
        "logs": [(log.level, [*log.handlers]) for log in map(logging.getLogger, ["", "mgmi"])],
        "optuna": optuna.logging.get_verbosity(),
    }


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_library_calls_leave_the_process_as_they_found_it(tmp_path, monkeypatch, two_threads):
    monkeypatch.setattr(hardware, "cpu_quota", lambda: 1)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    out = shutil.copytree(Path(__file__).parents[2] / "fixtures" / "store-v1", tmp_path / "out")
    # torch sets a variable of its own when it first loads its compiler's settings.
    mgmi.fit(out, "gru4rec", epochs=1, settings={"dim": 4}, rerank=False)
    before = process_state()
    mgmi.fit(out, epochs=1, settings={"dim": 4})
    mgmi.tune(out, "sknn", trials=2)
    mgmi.export(out)
    assert process_state() == before


def test_a_fit_keeps_to_the_cpu_quota_unless_threads_are_given(monkeypatch, two_threads):
    monkeypatch.setattr(hardware, "cpu_quota", lambda: 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with hardware.training_resources():
        assert torch.get_num_threads() == 2
    monkeypatch.delenv("OMP_NUM_THREADS")
    with hardware.training_resources():
        assert torch.get_num_threads() == 1


def test_determinism_ends_with_its_block(monkeypatch):
    monkeypatch.delenv(hardware.CUBLAS_CONFIG, raising=False)
    with pytest.raises(KeyboardInterrupt), hardware.deterministic_cuda():
        assert torch.are_deterministic_algorithms_enabled()
        assert hardware.CUBLAS_CONFIG in os.environ
        raise KeyboardInterrupt
    assert not torch.are_deterministic_algorithms_enabled()
    assert not torch.is_deterministic_algorithms_warn_only_enabled()
    assert hardware.CUBLAS_CONFIG not in os.environ


def test_an_old_glibc_accepts_the_thresholds_and_gets_its_own_back(monkeypatch):
    class OldGlibc(dict):
        def mallopt(self, name, value):
            accepted = name != hardware.M_MMAP_THRESHOLD or value <= 32 << 20
            self.update({name: value} if accepted else {})
            return accepted

        def malloc_trim(self, pad):
            self["trimmed"] = True

    monkeypatch.setattr(hardware, "GLIBC", glibc := OldGlibc(trimmed=False))
    with hardware.training_resources():
        hardware.reuse_freed_memory()
        assert glibc == {-3: 32 << 20, -1: 1 << 30, "trimmed": False}
    assert glibc == {-3: 32 << 20, -1: 64 << 20, "trimmed": True}


@pytest.mark.parametrize("bias", [None, torch.arange(7.0)])
def test_the_product_through_onednn_is_the_plain_one(bias):
    """It is a private call of torch's, so this is what notices a change in it."""
    assert hardware.ONE_DNN or not torch.backends.mkl.is_available()
    inputs, weights = torch.arange(30.0).view(3, 10).cos(), torch.arange(70.0).view(7, 10).sin()
    with torch.no_grad():
        found = hardware.linear(inputs[:, ::2], weights[:, :5], bias)
    assert_close(found, F.linear(inputs[:, ::2], weights[:, :5], bias))
