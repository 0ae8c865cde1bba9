"""A network whose unclicked items share one row must be the same as one in which they do not."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import Sessions
from mgmi.model.nn import item_encoder
from mgmi.model.training.epochs import copy_leading
from mgmi.model.training.fine_tuning import by_item
from mgmi.model.updating.learning import carried_over


@pytest.mark.parametrize(("name", "changes"), [("mgmi", {"line_layers": 2}), ("stamp", {})])
def test_weights_follow_their_items_and_give_the_same_scores(made_up, monkeypatch, name, changes):
    walks = [[3 * item for item in walk] for walk in made_up.sessions(60)]
    features = made_up.history(walks).item_features

    def network(sessions, sharing):
        monkeypatch.setattr(item_encoder, "MANY_UNCLICKED", 0 if sharing else 1000)
        clicks = made_up.rows(sessions)
        history = History.of(Sessions(clicks), features, np.ones(len(clicks.indices), bool))
        return made_up.model(name, history, **changes)

    def carry(source, target):
        copy_leading(by_item(source.state_dict(), source, target), target.state_dict())

    whole, shared = network(walks, False), network(walks, True)
    assert len(shared.item_embedding.weight) == 41 < len(whole.item_embedding.weight)
    carry(whole, shared)
    whole.freeze(), shared.freeze()
    targets = made_up.every_prefix([[3, 6, 4, 9], [1, 2, 30]])
    torch.testing.assert_close(made_up.scores(shared, targets), made_up.scores(whole, targets))

    later = network([*walks, [1, 3, 50]], True)
    carry(shared, later)
    ours, clicked = later.item_embedding, torch.arange(0, 120, 3)
    assert torch.equal(ours.weight[ours.rows_of(clicked)], whole.item_embedding.weight[clicked])
    assert ours.owners[ours.were_unclicked(shared.item_embedding)].tolist() == [1, 2, 50]

    plan = SimpleNamespace(model=name, settings=shared.settings.model_dump(), seed=0)
    squares = {
        f"{part}.item_embedding.weight": shared.item_embedding.weight.data
        for part in ("square", "steps")
    }
    updated, moments = carried_over(plan, shared, squares, later.history)
    for table in updated.item_embedding.weight, moments["square.item_embedding.weight"]:
        assert torch.equal(table[ours.rows_of(clicked)], whole.item_embedding.weight[clicked])
