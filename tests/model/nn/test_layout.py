import numpy as np
import pytest
import torch

from mgmi.model.nn.batch import Batch
from mgmi.model.nn.layers import FEW_CLICKS, by_time_step, causal_attention


@pytest.fixture(params=[1, 2, 9])
def batch(made_up, request):
    """Prefixes that share their windows, some after a longer one."""
    targets = made_up.every_prefix(made_up.sessions(12)[: request.param])
    order = np.lexsort([np.random.default_rng(0).random(len(targets)), targets.rows])
    return Batch(targets[order], torch.device("cpu"))


def test_the_layout_is_that_of_the_prefixes(batch):
    targets, pairs, seen = batch.targets, batch.pairs, batch.seen
    prefixes = [targets.prefixes().row(row).tolist() for row in range(len(batch))]
    entries = [
        (n, item, len(it) - 1 - at) for n, it in enumerate(prefixes) for at, item in enumerate(it)
    ]
    found = torch.stack([pairs.prefix, pairs.of_clicks(batch.items), pairs.age], 1).tolist()
    assert list(map(tuple, found)) == entries
    assert batch.at_last(batch.items).tolist() == [prefix[-1] for prefix in prefixes]
    assert batch.windows.rows == len(set(targets.starts))
    assert batch.positions.tolist() == [n for size in batch.windows.lengths for n in range(size)]
    distinct = list(zip(seen.prefix.tolist(), seen.item.tolist(), strict=True))
    assert distinct == sorted({entry[:2] for entry in entries})
    assert [distinct[place] for place in seen.of_pair] == [entry[:2] for entry in entries]

    order, undo, sizes = by_time_step(batch)
    lengths = np.repeat(batch.windows.lengths, batch.windows.lengths)
    assert order.tolist() == np.lexsort([-lengths, batch.positions]).tolist()
    assert (
        undo.tolist() == order.argsort().tolist() and sizes == batch.positions.bincount().tolist()
    )


def test_attention_over_few_clicks_is_the_same_without_gradients(batch):
    parts = torch.randn(3, len(batch.items), 8)
    assert len(batch.items) <= FEW_CLICKS
    expected = causal_attention(*parts, 2, batch)
    with torch.no_grad():
        torch.testing.assert_close(causal_attention(*parts, 2, batch), expected)
