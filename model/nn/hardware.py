"""Choices that depend on the machine."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor

from mgmi.features.errors import InputError

ONE_DNN = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


def choose_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f'there is no device "{name}". Use auto, cpu or cuda.')
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("torch finds no CUDA device here. Use --device cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 for training where the hardware has it. Where it is emulated, it is slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def working_type(device: torch.device) -> torch.dtype:
    """The type that matrix products run in at this moment."""
    if torch.is_autocast_enabled(device.type):
        return torch.get_autocast_dtype(device.type)
    return torch.float32


def linear(inputs: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. On x86 torch gives float32 products to MKL, which on AMD processors takes up to
    ten times as long as the oneDNN that torch also carries. That call has no backward pass."""
    if ONE_DNN and inputs.is_cpu and not torch.is_grad_enabled():
        return torch.ops.mkldnn._linear_pointwise(inputs, weights, bias, "none", [], "")
    return F.linear(inputs, weights, bias)


@contextmanager
def repeatable(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's random state as it was."""
    on_gpu = device.type == "cuda"
    if on_gpu:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
    with torch.random.fork_rng([device] if on_gpu else []):
        torch.manual_seed(seed)
        yield


def reuse_freed_memory() -> None:
    """glibc hands large blocks back to the system, and each step then pays a third of its time
    in page faults to get them again. Tell it to keep them."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 128 << 20)
        libc.mallopt(trim_threshold, 1 << 30)


def return_freed_memory() -> None:
    """Give back what `reuse_freed_memory` has kept, or the next stage's needs would add to it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
