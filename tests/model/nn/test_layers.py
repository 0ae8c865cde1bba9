import pytest
import torch
from torch.testing import assert_close

from mgmi.model.nn.layers import Dropout, tanh


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tanh_keeps_small_values(dtype):
    values = torch.tensor([-20, -1, -1e-3, 0, 1e-4, 0.3, 5], dtype=dtype)
    assert_close(tanh(values).double(), values.double().tanh(), rtol=0.01, atol=0)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(100_000))
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
