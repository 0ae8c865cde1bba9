from dataclasses import replace

import numpy as np
import pytest

from mgmi.model.evaluation import listed
from mgmi.model.ranking.ranker import rank_targets

ITEMS = 3000


@pytest.mark.parametrize("baskets", [False, True])
@pytest.mark.parametrize("name", ["pop", "s-pop", "mgmi", "gru4rec"])
def test_ranks_found_among_the_leaders_are_those_among_all(made_up, name, baskets, monkeypatch):
    random = np.random.default_rng(0)
    clicks = (400 * random.random((600, 5)) ** 3).astype(int).tolist()
    history = replace(made_up.history([*clicks, [0, ITEMS]]), baskets=baskets)
    model = made_up.model(name, history)
    model.freeze()
    sessions = (ITEMS * random.random((300, 6)) ** 8).astype(int)
    sessions[::10, 0], sessions[::7, 3] = -1, -1
    targets = made_up.every_prefix(sessions.tolist())
    # Untrained, a network ranks few targets high. So every other one is its own choice.
    asked = np.flatnonzero(targets.lengths)[::2]
    order = made_up.scores(model, targets[asked]).argsort(descending=True).numpy()
    targets.items[asked] = order[np.arange(len(asked)), random.integers(30, size=len(asked))]
    whole, scored_whole = rank_targets(model, targets), []

    def counted(model, targets):
        scored_whole.append(len(targets))
        return rank_targets(model, targets)

    monkeypatch.setattr(listed, "rank_targets", counted)
    assert listed.listed_ranks(model, targets).tolist() == (whole * (whole <= 20)).tolist()
    assert {0, 1, 2, 10} <= set(whole) and sum(scored_whole) < len(targets) / 2
