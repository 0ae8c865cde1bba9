"""Training under torchrun. Each rank learns its share of every batch; the first one writes."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module
from itertools import count

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.rendezvous import rendezvous
from torch.nn.parallel import DistributedDataParallel

NAME_BYTES = 512
MEETINGS = count()
PATIENCE = timedelta(days=7)
"""The other ranks wait while the first scores test. torch would give up after 30 minutes."""


def place() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def is_first() -> bool:
    return int(os.environ.get("RANK", 0)) == 0 or not dist.is_torchelastic_launched()


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the other ranks for a block, if torchrun started this process."""
    if not dist.is_torchelastic_launched() or dist.is_initialized():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    if not is_first():
        logging.getLogger("mgmi").setLevel(logging.WARNING)
    # A group's threads end only when nothing holds it, and one that outlives Python aborts the
    # process. This module would hold the group that exists when DDP first imports it.
    import_module("torch.distributed.nn")
    # torchrun's store outlasts a group, so the next fit must not read this one's addresses.
    store, rank, ranks = next(rendezvous("env://"))
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo",
        store=dist.PrefixStore(f"mgmi-{next(MEETINGS)}", store),  # type: ignore[attr-defined]
        rank=rank,
        world_size=ranks,
        timeout=PATIENCE,
    )
    try:
        yield
    finally:
        gc.collect()  # DDP's wrappers hold the group too, and are in reference cycles.
        dist.destroy_process_group()


def from_first(text: str) -> str:
    """The first rank's text, on every rank. They wait here for it."""
    if not dist.is_initialized():
        return text
    letters = torch.tensor(list(text.encode().ljust(NAME_BYTES, b"\0")), dtype=torch.uint8)
    dist.broadcast(letters, 0)
    return bytes(letters.tolist()).rstrip(b"\0").decode()


def shared(loss: nn.Module) -> nn.Module:
    """The module, with its gradients averaged over the ranks."""
    if not dist.is_initialized():
        return loss
    for module in loss.modules():
        if isinstance(module, nn.Embedding):
            module.sparse = False  # NCCL adds up dense gradients only.
    return DistributedDataParallel(loss, forward_sync_buffers=False, find_unused_parameters=True)
