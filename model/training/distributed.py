"""Training under torchrun. Each rank learns its share of every batch; the first one writes."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from importlib import import_module
from itertools import count

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.rendezvous import rendezvous
from torch.nn.parallel import DistributedDataParallel

log = logging.getLogger("mgmi")

GROUP_NUMBERS = count()
TIMEOUT = timedelta(days=7)
"""The other ranks wait while the first scores test. torch would give up after 30 minutes."""


def place() -> tuple[int, int]:
    """Return this process's rank, and the number of ranks."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def is_first() -> bool:
    return int(os.environ.get("RANK", 0)) == 0 or not dist.is_torchelastic_launched()


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the other ranks for a block, if torchrun started this process."""
    if not dist.is_torchelastic_launched() or dist.is_initialized():
        yield
        return
    with ExitStack() as undo:
        if device.type == "cuda":
            undo.enter_context(torch.cuda.device(int(os.environ["LOCAL_RANK"])))
        if not is_first():
            undo.callback(log.setLevel, log.level)
            log.setLevel(logging.WARNING)
        undo.enter_context(process_group(device))
        yield


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    # A group's threads end only when nothing holds it, and one that outlives Python aborts the
    # process. This module would hold the group that exists when DDP first imports it.
    import_module("torch.distributed.nn")
    # torchrun's store outlasts a group, so the next fit must not read this one's addresses.
    store, rank, ranks = next(rendezvous("env://"))
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo",
        store=dist.PrefixStore(f"mgmi-{next(GROUP_NUMBERS)}", store),  # type: ignore[attr-defined]
        rank=rank,
        world_size=ranks,
        timeout=TIMEOUT,
    )
    try:
        yield
    finally:
        gc.collect()  # DDP's wrappers hold the group too, and are in reference cycles.
        dist.destroy_process_group()


def from_first[T](value: T) -> T:
    """Return the first rank's value on every rank. The others wait here for it."""
    values = [value]
    if dist.is_initialized():
        dist.broadcast_object_list(values, src=0, device=torch.device("cpu"))
    return values[0]


def shared(loss: nn.Module) -> nn.Module:
    """Wrap the module to have its gradients averaged over the ranks."""
    if not dist.is_initialized():
        return loss
    for module in loss.modules():
        if isinstance(module, nn.Embedding):
            module.sparse = False  # NCCL adds up dense gradients only.
    return DistributedDataParallel(loss, forward_sync_buffers=False, find_unused_parameters=True)
