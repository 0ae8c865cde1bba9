"""SKNN (Jannach and Ludewig, RecSys 2017) and STAN (Garg and others, SIGIR 2019).

The papers sample the latest sessions that share any item; these take the latest of each item, so
that a popular item cannot crowd out a rare one. Items that no neighbour holds follow, by
popularity. STAN measures a neighbour's age as a share of the log's span, not in days.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from mgmi.features.dataset.history import History
from mgmi.features.kernels import njit
from mgmi.features.ranking.neighbours import Search, find_neighbours
from mgmi.model.base import Model
from mgmi.model.nn.batch import Batch
from mgmi.model.settings import Settings


class SknnSettings(Settings):
    neighbours: int = Field(100, ge=1, le=10_000)
    """Sessions that vote."""
    recent: int = Field(500, ge=1, le=100_000)
    """Neighbours are sought among this many of each item's latest sessions."""

    paper: ClassVar[dict[str, Any]] = {"neighbours": 500, "recent": 1000}


class StanSettings(SknnSettings):
    click_decay: float = Field(0.6, gt=0, le=1)
    """A click counts this much less than the one after it: exp(-1 / lambda 1)."""
    age_decay: float = Field(0.3, gt=0, le=1)
    """The log's oldest session counts this much less than its latest: exp(-span / lambda 2)."""
    distance_decay: float = Field(0.7, gt=0, le=1)
    """A vote counts this much less for each step from the shared item: exp(-1 / lambda 3)."""

    paper: ClassVar[dict[str, Any]] = {"neighbours": 500, "recent": 5000}


class Sknn(Model):
    """SKNN: the most similar stored sessions vote for their items."""

    settings_class: ClassVar[type[Settings]] = SknnSettings

    def __init__(self, settings: SknnSettings, history: History) -> None:
        super().__init__(settings, history)
        self.search = Search(settings.neighbours, settings.recent)
        self.session_weights: NDArray[np.float32] | None = None
        self.by_distance = np.ones(history.sessions.lengths.max(), np.float32)
        counts = history.clicks_per_item
        self.unvoted = (counts / (counts.max() + 1) - 1).astype(np.float32)

    def score(self, batch: Batch) -> Tensor:
        history, prefixes = self.history, batch.prefixes
        before = batch.targets.sessions
        found = find_neighbours(history, prefixes, before, self.search, self.session_weights)
        scores = np.tile(self.unvoted, (len(batch), 1))
        vote(scores, *prefixes, *found, *history.sessions, self.by_distance)
        return torch.as_tensor(scores, device=self.device)


class Stan(Sknn):
    """STAN: SKNN that favours recent clicks, recent sessions and items near the shared one."""

    settings_class = StanSettings

    def __init__(self, settings: StanSettings, history: History) -> None:
        super().__init__(settings, history)
        self.search = self.search._replace(click_decay=settings.click_decay)
        ages = history.session_ages.clip(max=1)
        self.session_weights = (settings.age_decay**ages).astype(np.float32)
        distances = np.arange(len(self.by_distance))
        self.by_distance = (settings.distance_decay**distances).astype(np.float32)


@njit(cache=True, nogil=True)
def vote(
    scores: NDArray[np.float32],
    prefix_offsets: NDArray[np.int64],
    prefix_clicks: NDArray[np.int32],
    neighbours: NDArray[np.int32],
    similarity: NDArray[np.float32],
    offsets: NDArray[np.int64],
    clicks: NDArray[np.int32],
    by_distance: NDArray[np.float32],
) -> None:
    """Replace the negative score of each item that a neighbour holds by the sum of its votes.

    Distance runs from an item's last click in the neighbour to that of the prefix's latest item
    that the neighbour shares.
    """
    place_in_prefix = np.zeros(scores.shape[1], np.int32)
    last_voter = np.zeros(scores.shape[1], np.int32)
    voter = 0
    for row in range(len(scores)):
        prefix = prefix_clicks[prefix_offsets[row] : prefix_offsets[row + 1]]
        for place, item in enumerate(prefix):
            place_in_prefix[item] = place + 1
        for column, weight in enumerate(similarity[row]):
            if weight == 0:
                continue
            session = neighbours[row, column]
            items = clicks[offsets[session] : offsets[session + 1]]
            shared = latest = 0
            for place in range(len(items)):
                if place_in_prefix[items[place]] >= latest:
                    shared, latest = place, place_in_prefix[items[place]]
            voter += 1
            for place in range(len(items) - 1, -1, -1):
                item = items[place]
                if last_voter[item] != voter:
                    last_voter[item] = voter
                    share = weight * by_distance[abs(place - shared)]
                    scores[row, item] = max(scores[row, item], 0) + share
        place_in_prefix[prefix] = 0
