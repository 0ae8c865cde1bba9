"""What every model is: a scorer of prefixes over the items of one history."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mgmi.features.dataset.history import History
from mgmi.features.items.encoding import encoded_features
from mgmi.features.ranking.bestsellers import bestsellers
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.hardware import linear
from mgmi.model.nn.item_encoder import ItemEncoder
from mgmi.model.nn.layers import rows_at
from mgmi.model.nn.row_products import row_products
from mgmi.model.nn.session_inputs import SessionInputs
from mgmi.model.settings import NetworkSettings, Settings

LAUNCHES = 0.05
"""New products are expected at this share of the clicked ones."""
ROUNDING = 1e-4
"""More than float32's relative error in a score."""


class Model(nn.Module):
    settings_class: ClassVar[type[Settings]] = Settings
    popularity: Tensor
    places_unclicked = False
    """Whether it has learned to score an item that nobody has clicked."""

    def __init__(self, settings: Settings, history: History) -> None:
        super().__init__()
        self.settings, self.history = settings, history
        self.constant("popularity", torch.tensor(history.clicks_per_item, dtype=torch.float32))

    @property
    def device(self) -> torch.device:
        return self.popularity.device

    @cached_property
    def fallback(self) -> NDArray[np.float32]:
        """The scores for a prediction that has nothing to go on."""
        if self.settings.bestsellers:
            return bestsellers(self.history)
        return self.history.clicks_per_item.astype(np.float32)

    def item_vectors(self) -> NDArray[np.float32] | None:
        """Return a frozen model's vector for each item, if it has any."""
        return None

    def constant(self, name: str, value: Tensor | None) -> None:
        """Keep a tensor that follows from the history: it moves with the model, unsaved."""
        self.register_buffer(name, value, persistent=False)

    def freeze(self) -> None:
        """Compute once all that `score` needs and no session changes."""
        self.eval()

    def score(self, batch: Batch) -> Tensor:
        """(prefixes, items) in float32, higher is better. The caller may write into it."""
        raise NotImplementedError

    def leaders(self) -> NDArray[np.integer] | None:
        """Return the items that fill most lists, beside a session's own. None: any item may."""
        return None

    def score_among(self, batch: Batch, items: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        """Return the scores of some items, and (prefixes,) a ceiling on those of all others.

        The items are ascending, and include the leaders and the batch's own.
        """
        raise NotImplementedError


@dataclass
class Encoded:
    """What a network makes of a batch."""

    queries: Tensor
    """(prefixes, width), to be multiplied with the items' keys."""
    boosts: Tensor | None = None
    """Added to the scores of a prefix's own items, one for each entry of `batch.seen`."""
    loss: Tensor | None = None
    """A training loss of the network's own, added to the cross-entropy."""


@dataclass
class Queries:
    """All that a frozen network's scores need of a batch, for whichever items are asked for."""

    vectors: Tensor
    """(prefixes, width), to be multiplied with the items' keys."""
    prefix: Tensor
    item: Tensor
    boost: Tensor
    """(entries,) each is added to its prefix's score of its item. A pair may have several."""


class Network(Model):
    """A model that is trained. An item's score is the product of its key and a prefix's query.

    A subclass writes `encode`, and `embed` too if an item is more than its own embedding.
    """

    settings_class: ClassVar[type[Settings]] = NetworkSettings
    settings: NetworkSettings
    unclicked: Tensor
    repeat_floor: Tensor | None
    """The least cosine that a session's own item is scored with. Training does not see it."""
    shortfall = 1e-3
    """A repeat keeps this share of its gap to the floor. Else rounding would order those at it."""
    prior: Tensor | None
    """(items,) added to every score, where some items have only their side features."""

    def __init__(self, settings: NetworkSettings, history: History) -> None:
        super().__init__(settings, history)
        features = encoded_features(history, settings.unused) if settings.encodes_features else {}
        sharing = settings.encodes_features and settings.negatives > 0
        self.item_embedding = ItemEncoder(
            history, settings.dim, features, settings.hide_ids, sharing
        )
        self.inputs = SessionInputs(history, settings.dim)
        self.constant("unclicked", (self.popularity == 0).nonzero()[:, 0])
        floored = settings.repeat_floor and settings.cosine_scale and not history.baskets
        self.register_buffer("repeat_floor", torch.tensor([-1.0]) if floored else None)
        self.places_unclicked = bool(features)
        needed = self.places_unclicked and len(self.unclicked)
        self.constant("prior", unclicked_prior(self.popularity) if needed else None)

    @cached_property
    def graph_history(self) -> History:
        """The history that graphs are built from: without the last clicks, if those are targets."""
        hide = self.settings.train_on == "last_click"
        return self.history.without_last_clicks() if hide else self.history

    def embed(self, items: Tensor | None) -> Tensor:
        """(items, any width): all that depends on an item alone. None means every item."""
        vectors = self.item_embedding.rows(items)
        return unit(vectors) if self.settings.cosine_scale else vectors

    def keys(self, table: Tensor) -> Tensor:
        """What queries are multiplied with, from `embed`'s rows. Unit length for cosine scores."""
        return table

    def encode(self, clicks: Tensor, batch: Batch, table: Tensor) -> Encoded:
        """`clicks` holds the row of `table`, which is `embed`'s result, for each of the batch's."""
        raise NotImplementedError

    def refresh(self, hidden: NDArray[np.int64] | None) -> None:
        """Recompute caches of the whole graph, as if the `hidden` sessions were not in it.

        Training calls this before each part of an epoch, and hides that part's sessions.
        """

    def forward(self, clicks: Tensor, past: Tensor, batch: Batch, table: Tensor) -> Encoded:
        """`clicks` and `past` are the rows of `table` for the batch's and its visitors' items."""
        encoded = self.encode(self.inputs.clicks(clicks, batch), batch, table)
        encoded.queries = self.inputs.queries(encoded.queries, past, batch).float()
        encoded.boosts = self.inputs.boosts(encoded.boosts, batch)
        if self.settings.cosine_scale:
            encoded.queries = self.settings.cosine_scale * unit(encoded.queries)
        return encoded

    def initialise(self) -> None:
        settings = self.settings
        if settings.weight_std:
            for weights in self.parameters():
                if weights.dim() > 1:
                    nn.init.normal_(weights, std=settings.weight_std)
        for module in self.modules():
            if isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=settings.embedding_std)

    @torch.no_grad()
    def freeze(self) -> None:
        self.eval()
        self.frozen_table = self.frozen_keys = torch.empty(0)  # Makes room for the new ones.
        self.refresh(None)
        self.frozen_table = self.embed(None).detach()
        self.frozen_keys = self.keys(self.frozen_table).contiguous()
        self.longest_key = self.frozen_keys.norm(dim=1).max()

    def item_vectors(self) -> NDArray[np.float32]:
        return self.frozen_keys.cpu().numpy()

    def queries(self, batch: Batch) -> Queries:
        table, past = self.frozen_table, self.inputs.past_items(batch)
        encoded = self(table.index_select(0, batch.items), rows_at(table, past), batch, table)
        queries = encoded.queries
        if encoded.boosts is None and self.prior is None and self.repeat_floor is None:
            return Queries(queries, batch.items[:0], batch.items[:0], queries[:0, 0])
        seen = batch.seen
        boosts = queries.new_zeros(len(seen.item)) if encoded.boosts is None else encoded.boosts
        if self.repeat_floor is not None:
            own = queries.index_select(0, seen.prefix) * self.frozen_keys.index_select(0, seen.item)
            gaps = (self.repeat_floor * self.settings.cosine_scale - own.sum(1)).relu()
            boosts = boosts.add(gaps, alpha=1 - self.shortfall)
        if self.prior is not None:  # An item that this session has clicked is in demand.
            boosts = boosts - self.prior.index_select(0, seen.item)
        return Queries(queries, seen.prefix, seen.item, boosts)

    def score_items(self, queries: Queries, items: Tensor | None) -> Tensor:
        """Score (prefixes, any number) items, or with None all, before `temper_unclicked`."""
        if items is None:
            scores = linear(queries.vectors, self.frozen_keys, self.prior)
            return scores.index_put_((queries.prefix, queries.item), queries.boost, accumulate=True)
        scores = row_products(queries.vectors, self.frozen_keys, items)
        if self.prior is not None:
            scores += self.prior[items]
        boosted = items.index_select(0, queries.prefix) == queries.item[:, None]
        return scores.index_add_(0, queries.prefix, boosted * queries.boost[:, None])

    def score(self, batch: Batch) -> Tensor:
        scores = self.score_items(self.queries(batch), None)
        if len(self.unclicked) and not self.places_unclicked:
            self.temper_unclicked(scores)
        return scores

    def leaders(self) -> NDArray[np.integer] | None:
        return None if self.prior is None else np.flatnonzero(self.history.clicks_per_item)

    def score_among(self, batch: Batch, items: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        assert self.prior is not None
        queries, chosen = self.queries(batch), batch.tensor(items)
        scores = linear(queries.vectors, self.frozen_keys[chosen], self.prior[chosen])
        places = queries.prefix, torch.searchsorted(chosen, queries.item)
        # All others are unclicked and so share one prior. Cauchy-Schwarz bounds their products.
        highest = queries.vectors.norm(dim=1) * self.longest_key * (1 + ROUNDING)
        ceilings = highest + self.prior[self.unclicked[0]]
        return scores.index_put_(places, queries.boost, accumulate=True), ceilings

    @cached_property
    def unclicked_share(self) -> Tensor:
        """The logarithm of the share of the clicks that went to items clicked once."""
        once = (self.popularity == 1).sum().clamp(1, len(self.unclicked))
        return (once / self.popularity.sum()).log()

    def temper_unclicked(self, scores: Tensor) -> None:
        """Give the unclicked items together `unclicked_share`, which is Good and Turing's
        estimate. Without side features, nothing has taught how likely any of them is."""
        theirs = scores.index_select(1, self.unclicked).log_softmax(1)
        others = scores.index_fill_(1, self.unclicked, -torch.inf).logsumexp(1, keepdim=True)
        scores.index_copy_(1, self.unclicked, theirs + others + self.unclicked_share)


def unclicked_prior(clicks: Tensor) -> Tensor:
    """Return the log of the chance that each item is in demand: 0 for one that has been clicked.

    Training teaches the score of an ordinary item that is known by its features alone. Of the
    unclicked, as many are taken to be such as were clicked just once, and a share for launches.
    """
    unclicked = clicks == 0
    in_demand = (clicks == 1).sum() + LAUNCHES * (~unclicked).sum()
    return unclicked * (in_demand / unclicked.sum()).clamp(max=1).log()


def unit(vectors: Tensor) -> Tensor:
    """Scale rows to length 1. A zero row stays zero."""
    return vectors * (vectors * vectors).sum(-1, keepdim=True).add(1e-12).rsqrt()
