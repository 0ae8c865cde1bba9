"""A shop's rules for what may be recommended, and the arrays that they become."""

import logging
import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr
from mgmi.features.errors import InputError
from mgmi.features.ids import id_text
from mgmi.features.ranking.top_k import NONE
from mgmi.model.serving.queries import Ids, Listed, Vocabulary, several

FEW = 64
"""So many excluded items are kept as a list, which costs less than a mark for every item."""
NO_ITEMS = np.empty(0, np.int32)


class ItemRules(TypedDict, total=False):
    """Which items may stand in a list."""

    only: Ids | Listed | None
    """Recommend only these items. An empty list passes none."""
    exclude: Ids | Listed | None
    """Never recommend these items."""
    categories: Ids | None
    """Recommend only items that have one of these categories."""
    min_price: float | None
    """Recommend only items that cost at least this. One with no price does not pass."""
    max_price: float | None
    """Recommend only items that cost at most this. One with no price does not pass."""
    per_category: int | None
    """Recommend at most so many items of each main category."""


class Rules(ItemRules, total=False):
    """Which items may stand in the list for a session."""

    exclude_seen: bool
    """Never recommend the session's own items."""
    include_last: bool
    """Let the last click's item be recommended too."""


class Filters(NamedTuple):
    """Some rules in a run's numbers."""

    blocked: NDArray[np.bool_] | None = None
    """(items,) those that must not be recommended."""
    excluded: NDArray[np.int32] = NO_ITEMS
    """A few more of them."""
    exclude_seen: bool = False
    include_last: bool = False
    per_category: int | None = None
    unknown: tuple[tuple[str, list[str]], ...] = ()
    """Each rule that names what the run does not know, with those names."""

    def also_blocking(self, blocked: NDArray[np.bool_]) -> Filters:
        return self._replace(blocked=blocked if self.blocked is None else self.blocked | blocked)

    def log_unknown(self) -> None:
        for rule, names in self.unknown:
            logging.getLogger("mgmi").warning(unknown_note(rule, names))


def unknown_note(rule: str, names: list[str]) -> str:
    shown = ", ".join(f'"{name[:40]}"' for name in names[:3])
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return f"The run does not know {shown}{more}, in {rule}."


class Catalog:
    """What rules ask of a run's items. Once it is made, it needs Polars no more."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, items = vocabulary, vocabulary.artifacts.items
        self.prices = items["price"].cast(pl.Float64).to_numpy()
        mains = items["category_id"]
        # A run of format 1 has the names of the main categories alone.
        lists = items.get_column("categories", default=None)
        pairs = pl.DataFrame({"name": mains if lists is None else lists}).with_row_index("item")
        pairs = (pairs if lists is None else pairs.explode("name")).drop_nulls()
        groups = pairs.group_by("name", maintain_order=True).agg(pl.col("item").cast(pl.Int32))
        self.categories = {name: number for number, name in enumerate(groups["name"])}
        lengths, members = groups["item"].list.len().to_numpy(), groups["item"].explode()
        self.members = Csr(np.append(0, lengths.cumsum(dtype=np.int64)), members.to_numpy())
        """Each category's items."""
        numbers = mains.replace_strict(self.categories, default=NONE, return_dtype=pl.Int32)
        self.main = numbers.fill_null(NONE).to_numpy(writable=True)
        """Each item's main category, or NONE."""

    @cached_property
    def has_prices(self) -> bool:
        return not np.isnan(self.prices).all()

    def filters(
        self,
        only: Ids | Listed | None = None,
        exclude: Ids | Listed | None = None,
        exclude_seen: bool = False,
        include_last: bool = False,
        categories: Ids | None = None,
        min_price: float | None = None,
        max_price: float | None = None,
        per_category: int | None = None,
    ) -> Filters:
        """Check the rules, and turn them into arrays."""
        if (categories is not None or per_category is not None) and not self.categories:
            raise lacks("categories", "--category")
        if per_category is not None and per_category < 1:
            raise InputError(f"per_category is {per_category}. Allow at least 1.")
        passing, unknown = [], {}
        if only is not None:
            numbers, unknown["only"] = self.vocabulary.listed(only)
            passing.append(self.marking(numbers))
        excluded = NO_ITEMS
        if exclude is not None:
            excluded, unknown["exclude"] = self.vocabulary.listed(exclude)
        if len(excluded) > FEW:
            passing.append(~self.marking(excluded))
            excluded = NO_ITEMS
        if categories is not None:
            numbers, unknown["categories"] = self.in_categories(several(categories))
            passing.append(self.marking(numbers))
        if min_price is not None or max_price is not None:
            passing.append(self.priced(min_price, max_price))
        blocked = ~np.logical_and.reduce(passing) if passing else None
        notes = tuple((rule, names) for rule, names in unknown.items() if names)
        return Filters(blocked, excluded, exclude_seen, include_last, per_category, notes)

    def marking(self, items: NDArray[np.int32]) -> NDArray[np.bool_]:
        marks = np.zeros(len(self.main), np.bool_)
        marks[items] = True
        return marks

    def in_categories(self, given: Iterable[object]) -> tuple[NDArray[np.int32], list[str]]:
        """Return the items that have one of these categories, and the names that are unknown."""
        known = self.categories
        names = dict.fromkeys(id_text(name, known, "category") for name in given)
        rows = np.array([known[name] for name in names if name in known], np.int64)
        return self.members.take(rows).indices, [name for name in names if name not in known]

    def priced(self, least: float | None, most: float | None) -> NDArray[np.bool_]:
        if not self.has_prices:
            raise lacks("prices", "--price")
        low, high = -math.inf if least is None else least, math.inf if most is None else most
        if not low <= high:
            raise InputError(f"no price lies from {low} to {high}. Check min_price and max_price.")
        return (self.prices >= low) & (self.prices <= high)


def lacks(what: str, flag: str) -> InputError:
    return InputError(
        f"this run knows no {what}, so it cannot follow a rule on them. Build the store with "
        f"--catalog or {flag}, and fit again."
    )
