import numpy as np
import polars as pl
import pytest
import torch

import mgmi
from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import Sessions
from mgmi.features.items.encoding import crossed, encoded_features
from mgmi.model.base import Network, unclicked_prior
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.item_encoder import ItemEncoder
from mgmi.model.registry import MODELS, model_class

FEATURES = {
    "category": [[0], [0, 1], [1], [], [0]],
    "price_level": [[2], [2], [2, 0], [], [2]],
    "title": [[0, 1, 2], [1], [2, 3], [4], []],
    "brand": [[], [], [], [], []],
}
NETWORKS = [name for name in MODELS if issubclass(model_class(name), Network)]


@pytest.fixture
def history(made_up):
    """Item 3 shares no value with another, and nobody has clicked item 4."""
    features = {name: made_up.rows(rows) for name, rows in FEATURES.items()}
    return History.of(Sessions(made_up.rows([[0, 1], [2, 3]])), features, np.ones(4, bool))


def test_an_item_is_its_own_embedding_and_those_of_the_values_that_it_shares(history):
    features = encoded_features(history)
    assert list(features) == ["category", "price_level", "title", "category x price_level"]
    encoder = ItemEncoder(history, 6, features, 0.3).eval()
    expected = encoder.weight.detach() * torch.tensor([1, 1, 1, 1, 0])[:, None]
    for values, table in zip(features.values(), encoder.features.tables, strict=True):
        for item in range(5):
            shared = [value for value in values.row(item) if (values.indices == value).sum() > 1]
            for value in shared:
                expected[item] += table.weight[value].detach() / len(shared) ** 0.5
    torch.testing.assert_close(encoder.rows(None), expected)
    torch.testing.assert_close(encoder.rows(torch.tensor([1, 4])), expected[[1, 4]])


def test_a_feature_that_is_turned_off_takes_its_crossings_along(history):
    assert list(encoded_features(history, ["category"])) == ["price_level", "title"]


def test_further_items_leave_the_numbers_of_a_crossing_alone(made_up):
    first, second = made_up.rows([[5], [], [1], [5], [0]]), made_up.rows([[9], [9], [3], [9], [0]])
    whole = crossed(first, second)
    assert [whole.row(item).tolist() for item in range(5)] == [[0], [], [1], [0], [2]]
    assert crossed(first.head(3), second.head(3)).indices.tolist() == [0, 1]


def test_training_hides_only_items_that_have_features_to_stand_for_them(history):
    torch.manual_seed(0)
    encoder, clicks = ItemEncoder(history, 6, encoded_features(history), 0.3), torch.ones(5, 6)
    draws = torch.stack([encoder.rows(None, clicks) - encoder.features(None) for _ in range(2000)])

    def share(vectors):
        return ((draws - vectors).abs().amax(2) < 1e-5).float().mean(0).tolist()

    assert share(encoder.weight + 1) == pytest.approx([0.7, 0.7, 0.7, 1, 0], abs=0.04)
    assert share(1) == pytest.approx([0.2, 0.2, 0.2, 0, 0], abs=0.04)
    assert share(0) == pytest.approx([0.1, 0.1, 0.1, 0, 1], abs=0.04)


@pytest.mark.parametrize(("unclicked", "chance"), [(2, 1), (700, 7 / 700)])
def test_a_few_launches_count_in_full_and_a_dead_stock_does_not(unclicked, chance):
    clicks = torch.tensor([1.0] * 2 + [9.0] * 98 + [0.0] * unclicked)
    assert unclicked_prior(clicks).exp().tolist() == pytest.approx([1] * 100 + [chance] * unclicked)


@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_every_network_reads_the_features_and_scores_given_items_as_it_does_all(made_up, name):
    network = made_up.model(name, made_up.history(made_up.sessions(30)))
    targets = made_up.every_prefix([[3, 40, 5]])  # Nobody has clicked item 40.
    network.freeze()
    network.prior = torch.zeros(41).index_fill(0, torch.tensor(40), -5)
    scores, queries = made_up.scores(network, targets), network.queries(Batch(targets, "cpu"))
    torch.testing.assert_close(network.score_items(queries, torch.arange(41).repeat(2, 1)), scores)
    network.prior = None
    unweighted = made_up.scores(network, targets)
    assert (scores - unweighted)[:, 40].tolist() == pytest.approx([-5, 0], abs=1e-4)
    network.item_embedding.features.tables[0].weight.mul_(-3)
    network.freeze()
    assert not torch.allclose(made_up.scores(network, targets), unweighted, atol=1e-3)


def test_a_new_product_is_placed_by_its_title_and_can_be_the_query(tmp_path):
    random, kinds = np.random.default_rng(0), 15
    sessions = np.repeat(np.arange(4000), 4)
    items = random.integers(kinds, size=4000)[sessions] + kinds * random.integers(8, size=16_000)
    log = pl.DataFrame({"session_id": sessions, "item_id": items})
    titles = [f"kind{item % kinds} colour{item // kinds % 8}" for item in range(kinds * 9)]
    catalog = pl.DataFrame({"item_id": range(len(titles)), "title": titles})
    store = mgmi.build("events", log, tmp_path / "out", catalog=catalog)
    run = mgmi.fit(store, epochs=2, settings={"dim": 16, "min_steps": 30, "dwell": False})
    recommender = mgmi.Recommender.load(run)

    def best(item):
        return [int(row["item_id"]) for row in recommender.recommend([item], 8, exclude_seen=True)]

    for kind in range(kinds):
        new = kinds * 8 + kind
        assert new in best(kind)
        assert {item % kinds for item in best(new)} == {kind}
