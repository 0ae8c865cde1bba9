"""The table of models. A new model is one file, and one line here. Reading it needs no torch."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from mgmi.features.errors import InputError

if TYPE_CHECKING:
    from mgmi.model.base import Model

MODELS = {
    "mgmi": (
        "networks.mgmi.network:Mgmi",
        "MGMI-CEHCN: a hypergraph with price, category and interests",
    ),
    "pop": ("baselines.popularity:Pop", "The most clicked items"),
    "s-pop": ("baselines.popularity:SessionPop", "The session's own items, then the most clicked"),
    "sknn": ("baselines.nearest:Sknn", "The most similar sessions vote for their items"),
    "stan": (
        "baselines.nearest:Stan",
        "SKNN that favours recent clicks, recent sessions and near items",
    ),
    "gru4rec": ("networks.gru4rec:Gru4Rec", "A recurrent network"),
    "narm": ("networks.narm:Narm", "A recurrent network, with attention over its states"),
    "sr-gnn": ("networks.sr_gnn:SrGnn", "A gated graph network over the session's steps"),
    "lessr": ("networks.lessr:Lessr", "Graph layers that keep edge order, and shortcuts"),
    "dhcn": ("networks.dhcn:Dhcn", "Hypergraph convolution, contrasted with a line graph"),
    "cohhn": ("networks.cohhn:CoHhn", "A graph of items, price levels and categories"),
    "stmo": ("networks.stamp:Stmo", "The last click alone"),
    "stmp": ("networks.stamp:Stmp", "The mean of the clicks, times the last"),
    "stamp": ("networks.stamp:Stamp", "Attention over the clicks, times the last"),
    "sasrec": ("networks.sasrec:SasRec", "A causal transformer"),
}
"""For each name, where its class is in this package, and what `mgmi models` says of it."""


def model_class(name: str) -> type[Model]:
    if name not in MODELS:
        raise InputError(f'there is no model "{name}". There are: {", ".join(MODELS)}.')
    return resolve_name(f"mgmi.model.{MODELS[name][0]}")
