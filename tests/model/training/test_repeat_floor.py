import pytest
import torch

from mgmi.model.training.selection import REPEAT_FLOORS, choose_repeat_floor


@pytest.fixture
def network(made_up):
    network = made_up.model("gru4rec", made_up.history(made_up.sessions(30)), dim=64)
    network.freeze()
    return network


def test_the_floor_lifts_a_sessions_own_items_and_no_others(made_up, network):
    targets = made_up.every_prefix([[3, 9, 3, 20]])
    expected = made_up.scores(network, targets)
    for row, own in enumerate([[3], [3, 9], [3, 9]]):
        expected[row, own] = expected[row, own].clamp(min=0.8 * network.settings.cosine_scale)
    network.repeat_floor.fill_(0.8)
    torch.testing.assert_close(made_up.scores(network, targets), expected, atol=0.02, rtol=0)


def test_repeats_at_the_floor_keep_their_order(made_up, network):
    targets = made_up.every_prefix([list(range(21))])[-1:]
    before = made_up.scores(network, targets)[0, :20].argsort()
    network.repeat_floor.fill_(0.8)
    assert made_up.scores(network, targets)[0, :20].argsort().tolist() == before.tolist()


def test_validation_keeps_a_floor_only_where_shoppers_go_back(made_up, network):
    back = made_up.every_prefix([[item, item + 1, item, item + 1] for item in range(30)])
    assert choose_repeat_floor(network, back).item() > 0
    onward = made_up.every_prefix([list(range(item, item + 9)) for item in range(30)])
    assert choose_repeat_floor(network, onward).item() == REPEAT_FLOORS[0]
