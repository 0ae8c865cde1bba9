"""Choices that depend on the machine."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, Literal, get_args

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from mgmi.features.errors import InputError
from mgmi.features.io.machine import cpu_quota, default_variable

Device = Literal["auto", "cpu", "cuda"]
CPU = torch.device("cpu")

ONE_DNN = (
    torch.backends.mkl.is_available()
    and torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")  # It is private, so it may go.
)
SMALL_PRODUCT = 1 << 20
"""With fewer multiplications, calling oneDNN costs more than it saves."""
CUBLAS_CONFIG = "CUBLAS_WORKSPACE_CONFIG"

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MMAP_THRESHOLD = 32 << 20
"""The most that glibc 2.34 and older accept."""


def choose_device(name: str) -> torch.device:
    if name not in get_args(Device):
        raise InputError(f'there is no device "{name}". Use auto, cpu or cuda.')
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("torch finds no CUDA device here. Use --device cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """Train in bfloat16 where the hardware has it. Where it is emulated, it is slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Leave mixed precision for a block."""
    mixed = torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if mixed else nullcontext()


def working_type(device: torch.device) -> torch.dtype:
    """Return the type that matrix products run in at this moment."""
    if torch.is_autocast_enabled(device.type):
        return torch.get_autocast_dtype(device.type)
    return torch.float32


def shorten_lookups(module: nn.Module) -> None:
    """Make weights and layers plain attributes too. torch finds each only after a failed lookup,
    and one request needs about a hundred."""
    for each in module.modules():
        vars(each).update(each.named_children())
        vars(each).update(each.named_parameters(recurse=False))


def tensor_on(values: NDArray[Any], device: torch.device) -> Tensor:
    """Do as `torch.as_tensor` does, which takes three times as long to copy nothing, and waits
    for a GPU to finish its work."""
    tensor = torch.from_numpy(values)
    return tensor if device == CPU else tensor.to(device, non_blocking=True)


def linear(inputs: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `F.linear`, through oneDNN where no gradient is needed.

    On x86 torch gives float32 products to MKL, which on AMD processors takes up to ten times as
    long as the oneDNN that torch also carries.
    """
    large = inputs.numel() * len(weights) > SMALL_PRODUCT
    if large and ONE_DNN and inputs.is_cpu and not torch.is_grad_enabled():
        return torch.ops.mkldnn._linear_pointwise(inputs, weights, bias, "none", [], "")
    return F.linear(inputs, weights, bias)


@contextmanager
def repeatable(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's random state and settings as they were."""
    on_gpu = device.type == "cuda"
    with (
        torch.random.fork_rng([device] if on_gpu else []),
        deterministic_cuda() if on_gpu else nullcontext(),
    ):
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would seed every GPU too.
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield


@contextmanager
def deterministic_cuda() -> Iterator[None]:
    """Use repeatable kernels within a block. A caller's stricter choice stays in force."""
    with ExitStack() as undo:
        undo.enter_context(default_variable(CUBLAS_CONFIG, ":4096:8"))
        if not torch.are_deterministic_algorithms_enabled():
            warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
            torch.use_deterministic_algorithms(True, warn_only=True)
            undo.callback(torch.use_deterministic_algorithms, False, warn_only=warn_only)
        yield


@contextmanager
def at_most_threads(count: int | None) -> Iterator[None]:
    """Hold torch to so many threads within a block. None sets no limit."""
    before = torch.get_num_threads()
    if count is None or count >= before:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def training_resources() -> Iterator[None]:
    """Keep a fit within the CPU quota, and afterwards give back the memory that it has kept."""
    try:
        with at_most_threads(None if "OMP_NUM_THREADS" in os.environ else cpu_quota()):
            yield
    finally:
        # glibc has no way back to its own sliding thresholds. These are where they stop sliding.
        set_malloc(trim_threshold=2 * MMAP_THRESHOLD)
        return_freed_memory()


def reuse_freed_memory() -> None:
    """Have glibc keep freed blocks, or a step pays a third of its time in page faults."""
    set_malloc(trim_threshold=1 << 30)


def set_malloc(trim_threshold: int) -> None:
    """Set glibc's thresholds for returning memory, unless the user has."""
    names = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_")
    tuned = "glibc.malloc." in os.environ.get("GLIBC_TUNABLES", "") or os.environ.keys() & names
    # Setting either threshold freezes both, so set the second only if the first is accepted.
    if GLIBC and not tuned and GLIBC.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD):
        GLIBC.mallopt(M_TRIM_THRESHOLD, trim_threshold)


def return_freed_memory() -> None:
    """Give back what `reuse_freed_memory` has kept, or the next stage's needs would add to it."""
    if GLIBC:
        GLIBC.malloc_trim(0)
