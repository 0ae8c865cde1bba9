"""What sells now."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import DAY

HALF_LIFE_DAYS, HALF_LIFE_SHARE = 7, 1 / 16
"""A session counts half as much after a week or this share of the log, whichever is shorter."""
VIEWS = 0.1
"""Where some events are purchases, all the sessions count this much beside them."""


def bestsellers(history: History) -> NDArray[np.float32]:
    """Return each item's faded count of the sessions that bought it, or else that clicked it."""
    ages, span = history.ages
    half_life = HALF_LIFE_SHARE * span
    if history.clock is not None:
        half_life = min(half_life, HALF_LIFE_DAYS * DAY)
    weights = 0.5 ** np.minimum(ages / half_life, 100)

    def faded(sessions: Csr) -> NDArray[Any]:
        return np.bincount(sessions.indices, weights[sessions.owners()], history.item_count)

    clicked, bought = faded(history.session_items), faded(history.purchases())
    if bought.any():
        clicked *= VIEWS * bought.sum() / clicked.sum()
    return (bought + clicked).astype(np.float32)
