import numpy as np
import pytest

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import UNKNOWN, Sessions
from mgmi.features.dataset.targets import CONTEXT, ROBOT, Targets, without_robots
from mgmi.features.items.views import frequency, time_of_day
from mgmi.features.ranking.neighbours import Search, find_neighbours
from mgmi.features.ranking.signals import CANDIDATES, Signals
from mgmi.features.ranking.top_k import NONE

HOUR = 3_600_000_000


def csr(rows):
    values = np.array([value for row in rows for value in row], np.int32)
    return Csr(offsets_of(np.array([len(row) for row in rows])), values)


def history_of(sessions, items, started_at=None):
    features = {
        "category": csr([[item % 3] if item % 7 else [] for item in range(items)]),
        "price_level": csr([[item % 5, 0] if item % 4 else [] for item in range(items)]),
    }
    return History.of(
        Sessions(csr(sessions)), features, np.ones(sum(map(len, sessions)), bool), started_at
    )


def random_sessions(seed, count, items):
    random = np.random.default_rng(seed)
    return [random.integers(items, size=random.integers(2, 8)).tolist() for _ in range(count)]


@pytest.mark.parametrize("jaccard", [True, False])
def test_neighbours_are_the_most_similar_earlier_sessions(jaccard):
    stored, prefixes = random_sessions(0, 200, 60), random_sessions(1, 30, 60)
    before = np.arange(30) * 7
    found = find_neighbours(history_of(stored, 60), csr(prefixes), before, Search(5, 999, jaccard))
    for prefix, limit, sessions, values in zip(prefixes, before, *found, strict=True):
        ours, similarities = set(prefix), []
        for number, theirs in enumerate(map(set, stored[:limit])):
            size = len(ours | theirs) if jaccard else (len(ours) * len(theirs)) ** 0.5
            similarities.append((round(len(ours & theirs) / size, 5), number))
        expected = [pair for pair in sorted(similarities, reverse=True)[:5] if pair[0]]
        assert set(sessions[values > 0]) == {number for _, number in expected}
        assert sorted(values[values > 0]) == pytest.approx(sorted(v for v, _ in expected), abs=1e-4)


def test_candidates_are_the_proposed_items_then_the_prefixes_then_others():
    stored, prefixes = random_sessions(2, 300, 200), random_sessions(3, 20, 200)
    proposed = np.tile(np.array([5, NONE, 9, 5], np.int32), (20, 1))
    targets = Targets.after(Sessions(csr(prefixes)))
    candidates, _ = Signals(history_of(stored, 200))(targets, proposed)
    for prefix, row in zip(prefixes, candidates, strict=True):
        items, leading = row[row != NONE].tolist(), list(dict.fromkeys([5, 9, *prefix[::-1]]))
        assert items[: len(leading)] == leading
        assert len(leading) < len(set(items)) == len(items) <= CANDIDATES


def test_ages_follow_the_clock_and_one_wrong_date_does_not_stretch_them():
    times = np.array([-(10**15), 0, 2 * HOUR, 3 * HOUR, 4 * HOUR])
    ages = history_of([[0, 1]] * 5, 2, times).session_ages
    assert ages[1:].tolist() == [1, 0.5, 0.25, 0]


def test_a_date_in_the_future_does_not_age_all_the_others():
    times = np.append(np.arange(5) * HOUR, 10**15)
    ages = history_of([[0, 1]] * 6, 2, times).session_ages
    assert ages == pytest.approx([4 / 3, 1, 2 / 3, 1 / 3, 0, 0])


@pytest.mark.parametrize(("usual", "kept"), [(3, ROBOT), (200, 2000), (900, 5000)])
def test_only_a_session_far_longer_than_the_others_is_cut_short(usual, kept):
    sessions = csr([[0] * usual] * 10 + [[1] * 5000] + [[0] * usual] * 10)
    wanted = without_robots(sessions, np.ones(len(sessions.indices), bool))
    assert sessions.keep(wanted).lengths.tolist() == [usual] * 10 + [kept] + [usual] * 10


def test_derived_views():
    sessions = [[0, 1]] * 9 + [[0, 2]] * 7
    history = history_of(sessions, 4, np.array([HOUR] * 9 + [13 * HOUR] * 7))
    assert frequency(history).indices.tolist() == [2, 1, 0, 0]
    assert [time_of_day(history).row(item).tolist() for item in range(4)] == [[0, 3], [0], [3], []]
    one_band = history_of(sessions, 4, np.full(16, HOUR))
    assert time_of_day(one_band).lengths.tolist() == [1, 1, 1, 0]


def test_contexts_skip_unknown_clicks_and_keep_the_latest():
    session = [UNKNOWN, 1, UNKNOWN, *range(2, 70)]
    targets = Targets.to_score(Sessions(csr([session])), np.ones(len(session), bool))
    assert targets.items.tolist() == session[1:]
    for position in range(1, len(session)):
        known = [item for item in session[:position] if item != UNKNOWN]
        assert targets.prefixes().row(position - 1).tolist() == known[-CONTEXT:]
