"""The side features that an item's vector is summed from, with their crossings."""

from collections.abc import Collection

import numpy as np

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.history import History

OF_PRICE = ("price_level", "price_band")
CROSSINGS = (("category", "price_level"), ("category", "brand"))
"""A price level or a brand means little outside its category."""

MOST_VALUES = 1 << 16
"""A feature's later values are ignored, which bounds its table."""


def encoded_features(history: History, without: Collection[str] = ()) -> dict[str, Csr]:
    """Return each item's values of each feature that some item has, and of their crossings."""
    features = {
        name: values
        for name, values in sorted(history.item_features.items())
        if len(values.indices) and name not in without
    }
    for first, second in CROSSINGS:
        if first in features and second in features:
            features[f"{first} x {second}"] = crossed(features[first], features[second])
    return {name: values.keep(values.indices < MOST_VALUES) for name, values in features.items()}


def crossed(first: Csr, second: Csr) -> Csr:
    """Pair each item's main values. Pairs are numbered by the first item that has them."""
    both = (first.lengths > 0) & (second.lengths > 0)
    pairs = (first.firsts(0).astype(np.int64) << 32 | second.firsts(0))[both]
    _, met, numbers = np.unique(pairs, return_index=True, return_inverse=True)
    return Csr(offsets_of(both), np.argsort(np.argsort(met))[numbers].astype(np.int32))
