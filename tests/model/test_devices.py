"""Every model keeps its tensors on its own device. No GPU is needed to see that."""

from itertools import chain

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mgmi.model.base import Network
from mgmi.model.ranking.scoring import scores_of
from mgmi.model.registry import MODELS
from mgmi.model.training.trainer import Trainer, training_targets

GPU = torch.device("cpu", 1)
WAITING = ("cpu", "item", "tolist", "unique", "nonzero", "coalesce", "__bool__", "__int__")
"""The calls for which the host needs a result from the device."""


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value] if isinstance(value, Tensor) else []


def on_gpu(tensor):
    return getattr(tensor, "on_gpu", False)


class PretendGpu(TorchFunctionMode):
    """A second device, with CUDA's rules for mixing, whose tensors are marked CPU tensors.

    The meta device has no values, and so cannot run `unique` or `nonzero`.
    """

    def __init__(self):
        super().__init__()
        self.waits = []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, name = keywords or {}, function.__name__
        given = [*arguments, *keywords.values()]
        tensors = tensors_in(given)
        marked = any(map(on_gpu, tensors))
        if marked and name == "__get__" and function.__self__.__name__ in ("device", "is_cpu"):
            return GPU if function.__self__.__name__ == "device" else False
        assert not (marked and name in ("numpy", "__array__")), "numpy of a GPU tensor"
        masked = name.endswith("etitem__") and any(each.dtype == torch.bool for each in tensors[1:])
        if marked and (masked or name in WAITING):
            self.waits.append(name)
        if name in ("__getitem__", "__setitem__") and on_gpu(tensors[0]):
            pass  # Indices, and the values assigned, may come from the CPU.
        elif marked and name not in ("to", "copy_"):
            assert all(on_gpu(each) or not each.dim() for each in tensors), f"{name} mixes devices"
        result = function(*arguments, **keywords)
        devices = [each for each in given if isinstance(each, torch.device)]
        if name == "cpu" or devices:
            marked = GPU in devices
            result = result.clone() if any(result is each for each in tensors) else result
        for tensor in tensors_in(result):
            if not any(tensor is each for each in tensors):
                tensor.on_gpu = marked
        return result


def moved(model):
    """As `Module.to` does: only parameters and buffers move."""
    for tensor in chain(model.parameters(), model.buffers()):
        tensor.on_gpu = True
    return model


def test_the_pretence_is_as_strict_as_cuda():
    with PretendGpu():
        there = torch.ones(2, device=GPU)
        assert (there * torch.tensor(2.0)).device == GPU
        assert there.cpu().numpy().tolist() == [1, 1]
        for fault in (lambda: there * torch.ones(2), there.numpy, lambda: torch.ones(2)[there > 0]):
            with pytest.raises(AssertionError):
                fault()


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_learns_and_scores_on_another_device(name, recipe, made_up):
    history = made_up.history(made_up.sessions(6))
    model = made_up.model(name, history, recipe)
    if isinstance(model, Network) and recipe == "fast":
        model = made_up.model(name, history, recipe, negatives=10)
    with PretendGpu():
        assert moved(model).device == GPU
        if isinstance(model, Network):
            Trainer(model, training_targets(history, model.settings), seed=0).epoch(0)
        model.freeze()
        scores = scores_of(model, made_up.every_prefix([[1, 2, 1, 3]]))
    assert scores.shape[1] == history.item_count


def test_a_default_step_seldom_waits_for_the_device(made_up):
    history = made_up.history(made_up.sessions(6))
    model = made_up.model("mgmi", history, negatives=10)
    with PretendGpu() as gpu:
        trainer = Trainer(moved(model), training_targets(history, model.settings), seed=0)
        with torch.no_grad():
            model.refresh(None)
        gpu.waits.clear()
        trainer.step(trainer.targets, 0.01)
    # The step's items, for the side features and for the view; then the rows that Adam updates.
    assert gpu.waits == ["cpu", "cpu", "coalesce"]
