import math

import numpy as np
import pytest
from numpy.testing import assert_allclose


def plain_votes(stored, prefix, count, session_weights, click_decay=1, distance_decay=1):
    place = {item: place for place, item in enumerate(prefix)}
    ranked = []
    for number, session in enumerate(stored):
        shared = place.keys() & session
        overlap = sum(click_decay ** (len(prefix) - 1 - place[item]) for item in shared)
        cosine = overlap / math.sqrt(len(place) * len(set(session)))
        ranked.append((np.float32(cosine * session_weights[number]), number))
    votes = {}
    for similarity, number in sorted(ranked, reverse=True)[:count]:
        if similarity:
            there = {item: place for place, item in enumerate(stored[number])}
            anchor = there[max(place.keys() & there, key=place.get)]
            for item in there:
                vote = similarity * distance_decay ** abs(there[item] - anchor)
                votes[item] = votes.get(item, 0) + vote
    return votes


def check(made_up, model, stored, *formula):
    targets = made_up.every_prefix(made_up.sessions(8, seed=1))[:40]
    for row, scores in enumerate(made_up.scores(model, targets).numpy()):
        votes = plain_votes(stored, targets.prefixes().row(row).tolist(), *formula)
        assert_allclose(scores[list(votes)], list(votes.values()), rtol=1e-4)
        assert (scores >= 0).sum() == len(votes)


def test_sknn_sums_the_cosines_of_the_nearest_sessions(made_up):
    stored = made_up.sessions(60)
    model = made_up.model("sknn", made_up.history(stored), neighbours=4)
    check(made_up, model, stored, 4, np.ones(60))


@pytest.mark.parametrize("times", ["none", "right", "one in 1970"])
def test_stan_adds_three_decays(made_up, times):
    stored = made_up.sessions(60)
    moments = np.arange(60) if times == "none" else np.random.default_rng(0).permutation(60) ** 2
    started_at = None if times == "none" else moments + 10**15
    if times == "one in 1970":
        started_at[moments.argmin()] = 0
    history = made_up.history(stored, started_at=started_at)
    decays = {"click_decay": 0.5, "age_decay": 0.2, "distance_decay": 0.8}
    model = made_up.model("stan", history, neighbours=4, **decays)
    ages = moments.max() - moments
    shares = ages / (2 * np.median(ages))
    if times == "one in 1970":
        shares[moments.argmin()] = 1
    check(made_up, model, stored, 4, 0.2**shares, 0.5, 0.8)


def test_items_without_a_vote_follow_by_popularity(made_up):
    history = made_up.history([[0, 1], [2, 3, 3, 4], [3, 4]], features=False)
    scores = made_up.scores(made_up.model("sknn", history), made_up.every_prefix([[0, 1]]))
    assert scores[0].argsort(descending=True)[2:].tolist() == [3, 4, 2]
