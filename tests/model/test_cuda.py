"""On a real GPU, where there is one. test_devices.py pretends, for the machines without."""

import numpy as np
import pytest
import torch

import mgmi
from mgmi.model.base import Network
from mgmi.model.registry import MODELS, model_class

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SMALL = {"dim": 16, "epochs": 1, "min_steps": 10, "catch_up_epochs": 1}


@pytest.fixture(scope="module")
def log(customer_log):
    return customer_log(1200)


@pytest.fixture
def store(log, tmp_path):
    return mgmi.build("events", log[:5500], tmp_path / "out", split="60/30/10")


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("name", MODELS)
def test_a_fit_on_the_gpu_repeats_and_ranks_alike_on_the_cpu(store, name, recipe):
    settings = SMALL if issubclass(model_class(name), Network) else {}
    first, second = (
        mgmi.fit(store, name, recipe=recipe, settings=settings, device="cuda") for _ in range(2)
    )
    assert first.record.checksums == second.record.checksums
    on_gpu, on_cpu = (
        mgmi.evaluate(first.path, device=device).ranks["rank"] for device in ("cuda", "cpu")
    )
    assert (on_gpu == on_cpu).mean() > 0.98
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_run_is_updated_and_asked_on_the_gpu(store, log):
    mgmi.fit(store, settings=SMALL, all_data=True, device="cuda")
    assert mgmi.update(store.path, log[5500:], device="cuda").run
    on_gpu, on_cpu = (
        mgmi.Recommender.load(store.path, device).recommend(["i3", "i4"], user_id="u1", k=5)
        for device in ("cuda", "cpu")
    )
    assert [each["item_id"] for each in on_gpu] == [each["item_id"] for each in on_cpu]
    np.testing.assert_allclose(*([each["score"] for each in x] for x in (on_gpu, on_cpu)), 1e-3)
