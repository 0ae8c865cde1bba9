import numpy as np
import pytest
import torch
from plain_mgmi import PlainMgmi

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import Sessions
from mgmi.model.networks.mgmi.granularity import GranularityEncoder
from mgmi.model.networks.mgmi.network import Mgmi
from mgmi.model.networks.mgmi.settings import MgmiSettings
from mgmi.model.nn.batch import Batch
from mgmi.model.ranking.scoring import scores_of
from mgmi.model.training.losses import SoftmaxLoss
from mgmi.model.training.trainer import training_targets

CPU = torch.device("cpu")
ITEMS = 40


def rows(random, lengths, values):
    return Csr(offsets_of(lengths), random.integers(values, size=lengths.sum()).astype(np.int32))


def made_up_history(unclicked=0):
    """With a session past the context limit, and items of no, one and several price levels."""
    random = np.random.default_rng(0)
    sessions = rows(random, np.append(random.integers(2, 9, 80), 60), ITEMS)
    features = {
        "price_level": rows(random, random.integers(0, 4, ITEMS + unclicked), 5),
        "category": rows(random, random.integers(0, 3, ITEMS + unclicked), 3),
    }
    return History.of(Sessions(sessions), features, np.ones(len(sessions.indices), bool))


def network_of(history, recipe, **changes):
    torch.manual_seed(0)
    values = MgmiSettings.recipe(recipe, "events", "time") | {"dim": 16, "heads": 4} | changes
    network = Mgmi(MgmiSettings.checked(values), history)
    network.initialise()
    return network


def gradients(network, loss):
    network.zero_grad()
    loss.backward()
    weights = dict(network.named_parameters())
    return {name: w.grad.to_dense().clone() for name, w in weights.items() if w.grad is not None}


@pytest.mark.parametrize("changes", [{}, {"train_on": "last_click", "layers": 1, "line_layers": 1}])
def test_paper_recipe_matches_the_plain_equations(changes):
    network = network_of(
        made_up_history(), "paper", kappa=0.5, weight_std=0.5, embedding_std=0.5, **changes
    )
    plain, targets = PlainMgmi(network), training_targets(network.history, network.settings)

    network.freeze()
    expected = plain.forward(targets)[0].detach()
    np.testing.assert_allclose(scores_of(network, targets), expected, rtol=1e-4, atol=1e-4)

    network.train()
    torch.manual_seed(1)
    tuned_loss = SoftmaxLoss(network)(Batch(targets, CPU))
    torch.manual_seed(1)
    plain_loss = plain.loss(targets)
    assert tuned_loss.item() == pytest.approx(plain_loss.item(), rel=1e-5)
    tuned, wanted = gradients(network, tuned_loss), gradients(network, plain_loss)
    assert tuned.keys() == wanted.keys()
    for name, gradient in wanted.items():
        assert gradient.abs().max() > 0, name
        torch.testing.assert_close(tuned[name], gradient, rtol=1e-3, atol=1e-5, msg=name)


@pytest.mark.parametrize("draws", [0, 12])
def test_the_softmax_loss_matches_its_plain_formula(draws):
    history = made_up_history()
    network = network_of(history, "fast", negatives=draws)
    network.freeze()
    targets = training_targets(history, network.settings)
    shares = np.sqrt(history.clicks_per_item) / np.sqrt(history.clicks_per_item).sum()
    torch.manual_seed(3)
    drawn = np.searchsorted(shares.cumsum(), torch.rand(draws, dtype=torch.float64).numpy())
    losses = []
    for number, scores in enumerate(scores_of(network, targets)):
        own, target = set(targets.prefixes().row(number)), targets.items[number]
        logits = dict(enumerate(scores))
        if draws:
            chance = {item: 1 - (1 - shares[item]) ** draws for item in [*drawn, target]}
            chance |= dict.fromkeys(own, 1)
            logits = {item: scores[item] - np.log(chance[item]) for item in chance}
        losses.append(np.logaddexp.reduce(list(logits.values())) - logits[target])
    torch.manual_seed(3)
    loss = SoftmaxLoss(network)(Batch(targets, CPU))
    assert loss.item() == pytest.approx(np.mean(losses), rel=1e-5)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_the_gate_is_a_softmax_over_the_views(count):
    random, own = np.random.default_rng(0), torch.randn(ITEMS, 8)
    features = [rows(random, np.ones(ITEMS, int), 4) for _ in range(count)]
    encoder = GranularityEncoder(features, 8)
    views = [
        view.embedding.weight[values.indices + 1]
        for view, values in zip(encoder.views, features, strict=True)
    ]
    terms = [gate(view) for gate, view in zip(encoder.view_gates, views, strict=True)]
    logits = torch.cat([sum(terms, encoder.item_gate(own)), torch.zeros(ITEMS, 8)], 1)
    shares = logits.view(ITEMS, count, 8).softmax(1)
    torch.testing.assert_close(encoder(own, None), own + (shares * torch.stack(views, 1)).sum(1))


def test_a_large_catalogue_is_blended_in_blocks_to_the_same_result(monkeypatch):
    network = network_of(made_up_history(), "fast", side_features=False)
    whole = network.propagate()[1]
    monkeypatch.setattr("mgmi.model.networks.mgmi.granularity.BLOCK", 7)
    torch.testing.assert_close(network.propagate()[1], whole)


def test_the_cache_hides_the_sessions_being_learned():
    history = made_up_history()
    graph, hidden = network_of(history, "fast").hypergraph, np.arange(40, 81)
    earlier = History.of(history.log.head(40), history.item_features, history.is_target)
    vectors = torch.randn(ITEMS, 8)
    graph.hide(hidden)
    expected = network_of(earlier, "fast").hypergraph.propagate(vectors)
    torch.testing.assert_close(graph.propagate(vectors), expected)


def test_unclicked_items_are_scored_by_their_features_and_never_trained_against():
    history = made_up_history(unclicked=30)
    network = network_of(history, "fast", negatives=0)
    network.freeze()
    targets = training_targets(history, network.settings)
    scores = torch.tensor(scores_of(network, targets))
    features = [
        tuple(tuple(sorted(view.row(item))) for view in history.item_features.values())
        for item in range(ITEMS, ITEMS + 30)
    ]
    for first in range(30):
        for second in range(first):
            same = torch.allclose(scores[:, ITEMS + first], scores[:, ITEMS + second], atol=1e-4)
            assert same or features[first] != features[second]
    assert len(scores[0, ITEMS:].round(decimals=3).unique()) > 5
    among_clicked = torch.nn.functional.cross_entropy(
        scores[:, :ITEMS], torch.tensor(targets.items).long()
    )
    loss = SoftmaxLoss(network)(Batch(targets, CPU))
    assert loss.item() == pytest.approx(among_clicked.item(), rel=1e-5)
