import numpy as np
import pytest
import torch

from mgmi.model.nn.hardware import linear
from mgmi.model.ranking.scoring import for_each_chunk, scores_of


@pytest.mark.parametrize("shape", [(1, 24), (70, 24), (3, 5, 24)])
def test_linear_is_the_plain_product(shape):
    torch.manual_seed(0)
    inputs, weights, bias = torch.randn(shape), torch.randn(333, 24), torch.randn(333)
    with torch.no_grad():
        found = linear(inputs, weights, bias)
    expected = inputs.double() @ weights.double().T + bias
    assert found.dtype == torch.float32 and torch.allclose(found.double(), expected, atol=1e-5)


def test_chunks_on_several_cores_give_the_same_scores(made_up):
    sessions = made_up.sessions(800)
    model, targets = (
        made_up.model("mgmi", made_up.history(sessions)),
        made_up.every_prefix(sessions),
    )
    model.freeze()
    expected, before, threads = scores_of(model, targets), torch.get_num_threads(), []
    found = np.zeros_like(expected)

    def work(part, rows):
        found[rows] = scores_of(model, part)
        threads.append(torch.get_num_threads())

    torch.set_num_threads(3)
    try:
        for_each_chunk(model, targets, work)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
    assert len(threads) > 2 and set(threads) == {1}
    assert np.allclose(found, expected, atol=1e-4)
