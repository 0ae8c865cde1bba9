"""Accuracy on each user's latest resources, which are held out before anything is built."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.io.database import connect
from mgmi.features.ranking.top_k import NONE, top_items
from mgmi.features.tags.graph import tag_graph
from mgmi.features.tags.profiles import numbered, tagged_items
from mgmi.model.evaluation.metrics import CUTOFFS, per_target
from mgmi.model.tags.recommender import TagScorer, UserScores, candidates

MAX_USERS = 2_000
"""Scoring takes users times resources, so beyond this many users a seeded sample is scored."""

POPULARITY_POWER = 0.3
"""The baseline's own best on validation, as `LIFT_POWER` is the recommender's."""

BLOCK = 32
"""Users scored at a time."""

Accuracy = dict[str, float]

FIFTHS = """
-- Fifth 0 is a user's latest resources and fifth 1 those before. Under five resources: null.
-- Files are often sorted by resource, so tied times go by a hash and never by row order.
SELECT user_id, item_id, md5(concat_ws(':', $seed, user_id)) AS draw,
       (row_number() OVER latest_first - 1)
           // nullif(count(*) OVER (PARTITION BY user_id) // 5, 0) AS fifth
FROM (SELECT user_id, item_id, min(time) AS time FROM taggings GROUP BY ALL)
WINDOW latest_first AS (
    PARTITION BY user_id ORDER BY time DESC NULLS LAST, md5(concat_ws(':', $seed, user_id, item_id))
)
"""


def hold_out(
    taggings: pl.DataFrame, split: Literal["valid", "test"], seed: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the taggings before a split, numbered anew, and the split's user-item pairs."""
    with connect() as connection:
        connection.register("taggings", taggings.select("user_id", "item_id", "time"))
        resources = connection.sql(FIFTHS, params={"seed": seed}).pl()
    fifth = {"test": 0, "valid": 1}[split]
    hidden = resources.filter(pl.col("fifth") <= fifth)
    scored = hidden["draw"].unique().sort().head(MAX_USERS)
    targets = hidden.filter(pl.col("fifth") == fifth, pl.col("draw").is_in(scored.implode()))
    train = taggings.join(hidden, on=["user_id", "item_id"], how="anti")
    return numbered(train), targets.select("user_id", "item_id")


class Holdout:
    """A holdout has one split's held-out resources, and the graph of the taggings before them."""

    def __init__(self, taggings: pl.DataFrame, split: Literal["valid", "test"], seed: int) -> None:
        self.train, targets = hold_out(taggings, split, seed)
        self.edges = tag_graph(self.train)
        self.tagged = tagged_items(self.train)
        for kind in ("user", "item"):
            known = self.train.select(f"{kind}_id", f"{kind}_num").unique(f"{kind}_num")
            targets = targets.join(known, on=f"{kind}_id", how="left")
        targets = targets.sort("user_id", "item_id")
        self.items = targets["item_num"].fill_null(NONE).to_numpy()
        self.users, self.owners = np.unique(targets["user_num"].to_numpy(), return_inverse=True)
        """The scored users, and for each of `items` the place of its user among them."""

    def with_communities(self, community: NDArray[np.int32]) -> Accuracy:
        return self.accuracy(TagScorer(self.train, community).scores)

    def baselines(self) -> dict[str, Accuracy]:
        """Score the same match with overall popularity for communities, and popularity alone."""
        taggers = self.tagged.sum(axis=0)
        match = TagScorer(self.train, np.zeros(self.train["tag_num"].n_unique(), np.int32)).match
        return {
            "no communities": self.accuracy(lambda users: match(users) * taggers**POPULARITY_POWER),
            "popularity": self.accuracy(lambda users: np.tile(taggers, (len(users), 1))),
        }

    def accuracy(self, score: Callable[[NDArray[np.int32]], UserScores]) -> Accuracy:
        """Return means over users, in percent; or only the counts, if no user can be scored."""
        result: Accuracy = {"users": len(self.users), "targets": len(self.items)}
        if not len(self.users):
            return result
        found = per_target(self.ranks(score))
        ideal = per_target(
            np.arange(len(self.owners)) - np.searchsorted(self.owners, self.owners) + 1
        )
        for k, (hit, _, ndcg) in CUTOFFS.items():
            recall = np.bincount(self.owners, found[hit]) / np.bincount(self.owners)
            gain, best = (np.bincount(self.owners, each[ndcg]) for each in (found, ideal))
            result[f"Recall@{k}"] = float(recall.mean())
            result[f"NDCG@{k}"] = float((100 * gain / best).mean())
        return result

    def ranks(self, score: Callable[[NDArray[np.int32]], UserScores]) -> NDArray[np.int32]:
        """Rank the targets, exactly to the last cutoff. A tie counts against, and 0 is a miss."""
        ranks = np.zeros(len(self.items), np.int32)
        for start in range(0, len(self.users), BLOCK):
            users = self.users[start : start + BLOCK]
            scores = candidates(score(users), self.tagged[users].nonzero())
            top = top_items(scores, max(CUTOFFS) + 1)
            best = np.where(top == NONE, -np.inf, np.take_along_axis(scores, top, axis=1))
            targets = slice(*np.searchsorted(self.owners, [start, start + BLOCK]))
            rows, items = self.owners[targets] - start, self.items[targets]
            own = np.where(items == NONE, -np.inf, scores[rows, items])
            ranks[targets] = (best[rows] >= own[:, None]).sum(axis=1) * (own > 0)
        return ranks
