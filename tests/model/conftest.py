from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import torch

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.model.base import Network
from mgmi.model.nn.batch import Batch
from mgmi.model.registry import model_class


class MadeUp:
    """Small histories, models and batches from plain lists."""

    ITEMS = 40

    @staticmethod
    def rows(lists):
        lengths = np.array([len(row) for row in lists])
        values = np.array([value for row in lists for value in row], np.int32)
        rows = Csr(offsets_of(lengths), values)
        for array in rows:
            array.flags.writeable = False  # As a store's are.
        return rows

    @classmethod
    def sessions(cls, count, seed=0):
        """Walks that mostly go to the next item, and at times stay, return or jump."""
        random, walks = np.random.default_rng(seed), []
        for length in [*random.integers(2, 9, count - 1), 60]:
            walk = [random.integers(cls.ITEMS)]
            while len(walk) < length:
                moves = [walk[-1] + 1, walk[-1], random.choice(walk), random.integers(cls.ITEMS)]
                walk.append(random.choice(moves, p=[0.6, 0.1, 0.2, 0.1]) % cls.ITEMS)
            walks.append([int(item) for item in walk])
        return walks

    @classmethod
    def history(cls, sessions, features=True, started_at=None):
        """With features, some are unknown, some items have two, and one item is never clicked."""
        items = range(max(map(max, sessions)) + 1 + features)
        levels = [[item % 5, 5][: item % 3 * features] for item in items]
        categories = [[item // 10][: item % 7 * features] for item in items]
        known = {"price_level": cls.rows(levels), "category": cls.rows(categories)}
        clicks = cls.rows(sessions)
        return History.of(Sessions(clicks), known, np.ones(len(clicks.indices), bool), started_at)

    @staticmethod
    def model(name, history, recipe="fast", **changes):
        """A network is 8 wide and hides no ids, unless told otherwise."""
        kind = model_class(name)
        values = kind.settings_class.recipe(recipe, "events", "time")
        if issubclass(kind, Network):
            values |= {"dim": 8, "hide_ids": 0.0}
        torch.manual_seed(0)
        model = kind(kind.settings_class.checked(values | changes), history)
        if isinstance(model, Network):
            model.initialise()
        return model

    @classmethod
    def every_prefix(cls, sessions):
        clicks = cls.rows(sessions)
        return Targets.to_score(Sessions(clicks), np.ones(len(clicks.indices), bool))

    @staticmethod
    def scores(model, targets):
        with torch.no_grad():
            return model.score(Batch(targets, model.device))


@pytest.fixture(scope="session")
def made_up():
    return MadeUp


@pytest.fixture(scope="session")
def customer_log():
    """Makes a log of 60 items and 40 customers, with a session every hour.

    A view is of the next item, or of one of the customer's two favourites. A purchase is of the
    session's first item. Every fifth session has no customer.
    """

    def make(sessions):
        random, rows = np.random.default_rng(0), []
        favourites = random.integers(60, size=(40, 2))
        for session in range(sessions):
            user, item, event = random.integers(40), random.integers(60), "view"
            first, time = item, datetime(2024, 1, 1) + timedelta(hours=session)
            for _ in range(5):
                user_id = f"u{user}" if session % 5 else None
                rows.append((f"s{session}", user_id, f"i{item}", time, event, 1.0 + item % 9))
                time += timedelta(seconds=int(random.integers(1, 200)))
                moves = [item + 1, favourites[user, random.integers(2)], first]
                move = random.choice(3, p=[0.35, 0.5, 0.15])
                item, event = moves[move] % 60, "purchase" if move == 2 else "view"
        columns = ["session_id", "user_id", "item_id", "time", "event", "price"]
        return pl.DataFrame(rows, columns, orient="row")

    return make
