"""What holds for every entry of MODELS, in both recipes."""

import numpy as np
import polars as pl
import pytest
import torch
from torch.testing import assert_close

from mgmi import etl
from mgmi.features.dataset.sessions import Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.model import Recommender, evaluate, fit
from mgmi.model.base import Network
from mgmi.model.nn.batch import Batch
from mgmi.model.registry import MODELS, model_class
from mgmi.model.training.epochs import copy_leading
from mgmi.model.training.trainer import Trainer, training_targets

NETWORKS = [name for name in MODELS if issubclass(model_class(name), Network)]
VARIANTS = [
    (name, label) for name in MODELS for label in model_class(name).settings_class.ablations
]

every_model = pytest.mark.parametrize("name", MODELS)
every_network = pytest.mark.parametrize("name", NETWORKS)
both_recipes = pytest.mark.parametrize("recipe", ["fast", "paper"])


@pytest.fixture(scope="module")
def history(made_up):
    return made_up.history(made_up.sessions(60))


@pytest.fixture(scope="module")
def store(made_up, tmp_path_factory):
    """Later sessions bring new items, prices and categories."""
    rows = [
        (number, f"item-{item}", 1.0 + item, f"shelf-{item // 8}")
        for number, session in enumerate(made_up.sessions(50))
        for item in np.add(session, 10 * (number > 41)).tolist()
    ]
    log = pl.DataFrame(rows, ["session_id", "item_id", "price", "category"], orient="row")
    return etl.build("events", log, tmp_path_factory.mktemp("every-model") / "out")


def learn(network, epochs):
    trainer = Trainer(network, training_targets(network.history, network.settings), seed=0)
    return [trainer.epoch(number) for number in range(epochs)]


@every_model
@both_recipes
def test_a_prefix_scores_the_same_alone_and_in_a_batch(made_up, history, name, recipe):
    model = made_up.model(name, history, recipe)
    model.freeze()
    targets = made_up.every_prefix(made_up.sessions(5, seed=1))
    together = made_up.scores(model, targets)
    assert together.shape == (len(targets), history.item_count)
    assert together.dtype == torch.float32
    assert together.isfinite().all()
    for row in [*range(0, len(targets), 7), len(targets) - 1]:
        alone = made_up.scores(model, Targets.after(Sessions(targets[row : row + 1].prefixes())))
        assert_close(alone[0], together[row], rtol=1e-3, atol=1e-5 * together[row].abs().max())


@every_network
@both_recipes
def test_in_training_later_clicks_change_no_earlier_score(made_up, history, name, recipe):
    # Dropout's noise follows a batch's shapes, which later clicks may change.
    fields = model_class(name).settings_class.model_fields
    quiet = {field: 0 for field in fields if field.endswith("dropout")}
    network = made_up.model(name, history, recipe, **quiet).train()
    with torch.no_grad():
        network.refresh(None)

    def scores(session):
        batch, table = Batch(made_up.every_prefix([session]), network.device), network.embed(None)
        encoded = network(table[batch.items], table[:0], batch, table)
        scores = encoded.queries @ network.keys(table).T
        if encoded.boosts is not None:
            scores[batch.seen.prefix, batch.seen.item] += encoded.boosts
        return scores.detach()

    first, second = scores([3, 4, 3, 5, 6, 7, 8, 9]), scores([3, 4, 3, 5, 4, 3, 20])
    close = {"rtol": 1e-3, "atol": 1e-5 * first.abs().max()}
    assert_close(first[:4], second[:4], **close)
    assert not torch.allclose(first[4], second[4], **close)


@every_network
@both_recipes
def test_the_loss_falls(made_up, history, name, recipe):
    sampled = {"negatives": 30} if recipe == "fast" else {}
    short = {"epochs": 4, "batch_size": 64, "learning_rate": 0.01}
    losses = learn(made_up.model(name, history, recipe, dim=16, **short, **sampled), 4)
    assert losses[-1] < losses[0] - 0.05


@every_model
@both_recipes
def test_one_session_with_no_price_or_category_is_enough(made_up, name, recipe):
    model = made_up.model(name, made_up.history([[0, 1]], features=False), recipe)
    if isinstance(model, Network):
        assert np.isfinite(learn(model, 1)).all()
    model.freeze()
    assert made_up.scores(model, made_up.every_prefix([[1, 0, 0, 1]])).isfinite().all()


@every_network
def test_weights_carry_over_to_a_later_history(made_up, history, name):
    earlier = made_up.model(name, made_up.history([[0, 1, 2]])).state_dict()
    later = made_up.model(name, history).state_dict()
    assert earlier.keys() == later.keys()
    copy_leading(earlier, later)
    for key, weights in earlier.items():
        assert torch.equal(later[key][: len(weights)], weights)


@pytest.mark.parametrize(("name", "label"), VARIANTS)
def test_every_ablation_trains(made_up, history, name, label):
    changes = model_class(name).settings_class.ablations[label]
    assert np.isfinite(learn(made_up.model(name, history, min_steps=1, **changes), 1)).all()


@every_model
@both_recipes
def test_a_fit_is_saved_loaded_and_recommends(store, name, recipe):
    small = {"dim": 8, "epochs": 1, "catch_up_epochs": 1} if name in NETWORKS else {}
    run = fit(store.path, name, recipe=recipe, settings=small, rerank=False)
    assert evaluate(run.path).ranks.equals(pl.read_parquet(run.path / "test_ranks.parquet"))
    best = Recommender.load(run.path).recommend(["item-3", "item-4"], k=5)
    assert len({each["item_id"] for each in best} & set(store.items["item_id"])) == 5
