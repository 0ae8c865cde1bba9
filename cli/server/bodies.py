"""The bodies of requests and answers. The OpenAPI description is made from these."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from mgmi.features.dataset.targets import CONTEXT

MAX_BODY_BYTES = 2**20
MAX_ITEMS = 1000
MAX_K = 1000

Id = str | int | float
Ids = Annotated[list[Id], Field(fail_fast=True)]


class Click(BaseModel):
    """A click with more than its item."""

    model_config = ConfigDict(extra="forbid", strict=True)

    item_id: Id
    event: str | None = Field(None, description="Its type, as the log calls it.")
    time: str | float | None = Field(None, description="ISO 8601, or seconds since 1970.")


class RecommendRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    items: list[Id | Click] = Field(
        default_factory=list,
        max_length=MAX_ITEMS,
        fail_fast=True,
        description=f"At most {MAX_ITEMS:,} clicks, oldest first. The last {CONTEXT} known count.",
    )
    user_id: Id | None = Field(None, description="The visitor, whose earlier sessions then count.")
    predict: str | None = Field(None, description="A type of event to ask for, such as purchase.")
    k: int = Field(20, ge=1, le=MAX_K, description=f"How many to recommend, from 1 to {MAX_K:,}.")
    only: Ids | None = Field(None, description="Recommend only these. An empty list gives none.")
    exclude: Ids | None = Field(None, description="Never recommend these.")
    categories: Annotated[Ids, Field(max_length=MAX_ITEMS)] | None = Field(
        None, description=f"Recommend only from these categories, at most {MAX_ITEMS:,}."
    )
    min_price: float | None = Field(None, description="Recommend nothing cheaper.")
    max_price: float | None = Field(None, description="Recommend nothing dearer.")
    per_category: int | None = Field(None, ge=1, description="At most so many of each category.")
    exclude_seen: bool = Field(False, description="Never recommend the session's own items.")
    include_last: bool = Field(False, description="Let the last click be recommended too.")
    explain: bool = Field(False, description="Give each item a reason.")


class Recommendation(BaseModel):
    """One item of a list."""

    rank: int = Field(description="From 1.")
    item_id: str
    score: float = Field(description="It orders this list, and is no probability.")
    reason: str | None = Field(None, description='With explain: a fact such as "follows 101".')
    reason_item_id: str | None = Field(None, description="With explain: the item that it names.")


class Answer(BaseModel):
    recommendations: list[Recommendation] = Field(description="The best first.")
    run: str = Field(description="The name of the run that answered.")
    popular: bool = Field(description="No item or user was known, so these are what sells now.")
    unknown: list[str] = Field(description="The given items that the run does not know.")
    unknown_in_rules: dict[str, list[str]] = Field(
        description="What only, exclude and categories name that the run does not know."
    )
    unknown_events: list[str] | None = Field(
        None, description="The clicks' types that the run has not learned, if there are any."
    )
    unknown_user: bool | None = Field(
        None, description="With a user_id: it is unknown, and was ignored."
    )


class Refusal(BaseModel):
    """Why a request was not answered."""

    detail: str = Field(description="What was found, and what to do.")


class Health(BaseModel):
    status: str = Field(description='Always "ok".')
    run: str = Field(description="The name of the run that is being served.")
    model: str
    reranked: bool
    items: int = Field(description="How many the run knows.")
    fitted_at: datetime
    learned_until: datetime | None = Field(description="The time of the run's latest event.")
    data_age_seconds: float | None = Field(description="Since then. Null if the log has no times.")
