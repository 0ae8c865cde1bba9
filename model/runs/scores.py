"""The keys of a run's scores. Each is a plain dict, and each figure is in percent."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import GetPydanticSchema

Measure = Literal["P@10", "MRR@10", "NDCG@10", "P@20", "MRR@20", "NDCG@20"]
TargetKind = Literal[
    "repeat",
    "repeat_of_last",
    "repeat_of_earlier",
    "new",
    "new_items",
    "returning_visitors",
    "new_visitors",
    "new_to_visitor",
]
Task = Literal["rest_of_basket", "next_session"]

Accuracy = TypedDict(
    "Accuracy",
    {
        "targets": int,
        "P@10": float,
        "MRR@10": float,
        "NDCG@10": float,
        "P@20": float,
        "MRR@20": float,
        "NDCG@20": float,
    },
)
"""The scores of some targets. Where `targets` is 0, it is the only key."""

Coverage = TypedDict("Coverage", {"coverage@10": float, "coverage@20": float})
"""The share of the model's items that stand in at least one list. Baselines have none."""

ListAccuracy = TypedDict(
    "ListAccuracy", {"precision@10": float, "recall@10": float, "NDCG@10": float}
)
"""The scores of lists that are each held against a set of right items."""


class Interval(TypedDict):
    """A 95% interval."""

    low: float
    high: float


class Scores(Accuracy, Coverage):
    """The scores of a test split, and the same for each kind of target.

    A run of format 1 recorded only the kinds `repeat`, `new` and `new_items`, and no intervals.
    """

    intervals: dict[Measure, Interval]
    robot_targets: int
    """The targets that were left out, from the ends of sessions as long as a robot's."""
    repeat: Accuracy
    """The item is already in the session."""
    repeat_of_last: Accuracy
    repeat_of_earlier: Accuracy
    new: Accuracy
    """The item is not yet in the session."""
    new_items: Accuracy
    """Nobody clicked the item before the test period."""
    returning_visitors: NotRequired[Accuracy]
    new_visitors: NotRequired[Accuracy]
    new_to_visitor: NotRequired[Accuracy]
    """A returning visitor has had the item in no session, this one included."""
    by_length: NotRequired[dict[str, Accuracy]]
    """In a comparison: by the number of clicks before the target."""


class TaskScores(TypedDict):
    """The scores of the model's lists for one task, and of the baselines', by name."""

    sessions: int
    lists: dict[str, ListAccuracy]


type AsSaved[T] = Annotated[T, GetPydanticSchema(lambda _, schema_of: schema_of(dict[str, Any]))]
"""Scores in a saved file keep whichever keys they were written with."""
