"""LazyAdam against torch's own Adam and AdamW."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from mgmi.model.training.optimiser import LazyAdam

RATES = [0.1, 0.3, 0.02, 0.2]
every_kind = pytest.mark.parametrize(
    ("decay", "decoupled"), [(0.0, False), (0.1, False), (0.1, True)]
)


def reference(weights, decay, decoupled):
    kind = torch.optim.AdamW if decoupled else torch.optim.Adam
    return kind([weights], betas=(0.5, 0.999), weight_decay=decay, foreach=False)


@every_kind
@pytest.mark.parametrize("sparse", [False, True])
def test_with_every_row_read_it_is_adam(sparse, decay, decoupled):
    torch.manual_seed(0)
    table = nn.Embedding(6, 3, sparse=sparse)
    theirs = nn.Parameter(table.weight.detach().clone())
    lazy, adam = LazyAdam(table, decay, 0.5, decoupled), reference(theirs, decay, decoupled)
    rows = torch.tensor([4, 0, 1, 2, 3, 4, 5])
    for rate in RATES:
        table(rows).sin().sum().backward()
        lazy.step(rate)
        theirs[rows].sin().sum().backward()
        adam.param_groups[0]["lr"] = rate
        adam.step()
        adam.zero_grad()
        assert_close(table.weight, theirs)
    assert table.weight.grad is None


@every_kind
def test_it_is_adam_on_the_rows_read_and_leaves_the_others_and_their_moments(decay, decoupled):
    torch.manual_seed(0)
    table = nn.Embedding(6, 3, sparse=True)
    theirs = nn.Parameter(table.weight.detach().clone())
    lazy, adam = LazyAdam(table, decay, 0.5, decoupled), reference(theirs, decay, decoupled)
    for rate, rows in zip(RATES, [[0, 1], [1, 2], [0, 3], [1]], strict=True):
        table(torch.tensor(rows)).sin().sum().backward()
        lazy.step(rate)
        unread = [row for row in range(6) if row not in rows]
        before = {key: value.clone() for key, value in adam.state[theirs].items()}
        kept = theirs.detach().clone()
        theirs[rows].sin().sum().backward()
        adam.param_groups[0]["lr"] = rate
        adam.step()
        adam.zero_grad()
        theirs.data[unread] = kept[unread]
        for key in ("exp_avg", "exp_avg_sq"):
            adam.state[theirs][key][unread] = before[key][unread] if before else 0
        assert_close(table.weight, theirs)
