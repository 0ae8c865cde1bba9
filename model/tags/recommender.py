"""Resources for a user, from the tags on the resources that they have tagged."""

from os import PathLike
from typing import TypedDict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.errors import InputError
from mgmi.features.ids import id_text
from mgmi.features.ranking.top_k import NONE, top_items
from mgmi.features.tag_store import TagStore
from mgmi.features.tags.profiles import (
    by_community,
    counts,
    shares,
    tagged_items,
    unit_rows,
    user_shares,
)

LIFT_POWER = 0.45

UserScores = NDArray[np.float32]
"""(users, items)"""


class TagScorer:
    """A score is the tags' match times (popularity within the user's interests) ^ 0.45."""

    def __init__(self, taggings: pl.DataFrame, community: NDArray[np.int32]) -> None:
        item_tags = counts(taggings, "item_num", "tag_num")
        items = item_tags.shape[0]
        rarity = np.log((items + 1) / np.bincount(item_tags.indices)).astype(np.float32)
        uses = by_community(item_tags, community)
        self.tagged = tagged_items(taggings)
        self.vectors = unit_rows(item_tags.sqrt().multiply(rarity).tocsr())
        self.item_shares = shares(uses)
        self.lift = shares(uses.T.tocsr()).T.tocsr() * items
        """(items, communities): P(item | community), over the chance of a random item."""

    def match(self, users: NDArray[np.int32]) -> UserScores:
        """Return the TF-IDF cosine of each resource with the sum of the user's resources."""
        return (self.vectors @ unit_rows(self.tagged[users] @ self.vectors).T.toarray("C")).T

    def scores(self, users: NDArray[np.int32]) -> UserScores:
        interests = user_shares(self.tagged[users], self.item_shares)
        return self.match(users) * (self.lift @ interests.T.toarray("C")).T ** LIFT_POWER

    def reasons(self, user: int, items: NDArray[np.int32]) -> list[int]:
        """Return the community that gives each resource most of its lift."""
        interests = user_shares(self.tagged[[user]], self.item_shares)
        return self.lift[items].multiply(interests).argmax(axis=1).tolist()


def candidates(scores: UserScores, tagged: tuple[NDArray[np.int32], ...]) -> UserScores:
    """Return the scores, with -inf for what is tagged already or scores 0."""
    scores = np.ascontiguousarray(np.where(scores > 0, scores, -np.inf))
    scores[tagged] = -np.inf
    return scores


class Recommendation(TypedDict):
    rank: int
    item_id: str
    score: float
    community: int
    leading_tags: list[str]


class TagRecommender:
    """This recommends resources to the users of a tag folder. Make one with `load`."""

    def __init__(self, store: TagStore) -> None:
        taggings = store.table("taggings")
        self.path = store.path
        self.user_ids = taggings["user_id"].unique().sort()
        self.item_ids = taggings["item_id"].unique().sort()
        self.leading_tags = store.table("communities")["leading_tags"]
        self.scorer = TagScorer(taggings, store.table("tags")["community_num"].to_numpy())

    @classmethod
    def load(cls, out: str | PathLike[str]) -> TagRecommender:
        """Load the recommender of a tag folder.

        Args:
            out: The folder that `fit_tags` wrote.

        Returns:
            A recommender for that folder's users.
        """
        return cls(TagStore.open(out))

    def recommend(self, user_id: str | int, k: int = 20) -> list[Recommendation]:
        """Recommend resources that a user has not tagged.

        Args:
            user_id: A user of the taggings that were fitted.
            k: The most resources to return.

        Returns:
            The resources, best first, each with the community behind it and its leading tags.

        Raises:
            InputError: The user has no taggings.
        """
        if k < 1:
            raise InputError(f"k must be 1 or more, not {k}.")
        user = self.user_ids.index_of(id_text(user_id, self.user_ids, "user_id"))
        if user is None:
            raise InputError(
                f'{self.path} has no taggings by the user "{user_id}". Give an id as it stands in '
                f'the file, such as "{self.user_ids[0]}".'
            )
        users = np.array([user], np.int32)
        scores = candidates(self.scorer.scores(users), self.scorer.tagged[users].nonzero())
        items = top_items(scores, min(k, len(self.item_ids)))[0]
        items = items[items != NONE]
        reasons = self.scorer.reasons(user, items) if len(items) else []
        return [
            Recommendation(
                rank=rank,
                item_id=self.item_ids[item],
                score=float(scores[0, item]),
                community=reason,
                leading_tags=self.leading_tags[reason].to_list(),
            )
            for rank, (item, reason) in enumerate(zip(items.tolist(), reasons, strict=True), 1)
        ]
