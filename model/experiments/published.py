"""The figures of the MGMI-CEHCN paper, in percent, by source. Its protocol is `cohhn`."""

from mgmi.features.store.manifest import Manifest
from mgmi.model.experiments.variants import FULL

MEASURES = ("P@10", "MRR@10", "P@20", "MRR@20")

SESSIONS = {"cosmetics": 156_922, "diginetica": 187_540, "amazon": 204_036}
"""Table 1."""

MODELS = {
    "cosmetics": {
        "s-pop": (32.83, 26.63, 38.43, 27.32),
        "sknn": (40.22, 30.40, 47.63, 30.80),
        "gru4rec": (19.41, 14.43, 21.80, 14.60),
        "narm": (42.63, 34.17, 46.29, 34.52),
        "sr-gnn": (44.11, 34.59, 48.01, 34.96),
        "lessr": (38.80, 24.45, 46.32, 24.97),
        "dhcn": (40.48, 32.86, 47.95, 33.13),
        "cohhn": (47.88, 36.38, 53.56, 36.79),
        "mgmi": (49.38, 37.86, 55.25, 38.26),
    },
    "diginetica": {
        "s-pop": (25.51, 18.82, 25.91, 19.84),
        "sknn": (45.68, 20.24, 55.76, 21.10),
        "gru4rec": (22.04, 11.32, 27.88, 11.73),
        "narm": (46.56, 21.76, 57.34, 23.27),
        "sr-gnn": (45.74, 21.32, 56.80, 22.87),
        "lessr": (47.88, 20.82, 61.35, 22.64),
        "dhcn": (45.89, 21.08, 54.91, 22.03),
        "cohhn": (50.57, 24.81, 64.02, 25.76),
        "mgmi": (52.25, 26.56, 65.60, 27.47),
    },
    "amazon": {
        "s-pop": (34.60, 31.96, 38.03, 32.19),
        "sknn": (61.55, 46.07, 64.23, 46.30),
        "gru4rec": (55.43, 51.43, 56.41, 51.70),
        "narm": (63.21, 57.07, 65.38, 57.23),
        "sr-gnn": (65.32, 57.46, 65.83, 57.89),
        "lessr": (62.48, 56.53, 64.18, 56.69),
        "dhcn": (58.67, 49.86, 60.47, 50.03),
        "cohhn": (65.32, 58.78, 67.69, 59.01),
        "mgmi": (65.81, 59.39, 68.39, 59.59),
    },
}
"""Table 2."""

ABLATIONS = {
    "no category": {
        "cosmetics": (54.85, 37.86),
        "diginetica": (65.01, 26.96),
        "amazon": (68.12, 59.43),
    },
    "no price": {
        "cosmetics": (54.12, 37.32),
        "diginetica": (64.88, 26.38),
        "amazon": (67.95, 59.26),
    },
    "no M-G encoder": {
        "cosmetics": (53.88, 37.05),
        "diginetica": (64.42, 25.96),
        "amazon": (67.89, 59.11),
    },
    "no M-I encoder": {
        "cosmetics": (53.72, 37.02),
        "diginetica": (64.28, 26.05),
        "amazon": (68.32, 59.48),
    },
    "no contrast": {
        "cosmetics": (54.35, 37.55),
        "diginetica": (64.95, 26.85),
        "amazon": (68.01, 59.22),
    },
}
"""Table 3: P@20 and MRR@20."""


def published(manifest: Manifest, model: str, label: str) -> dict[str, float]:
    """Return the paper's figures for a model or one of its ablations, if it has any."""
    source = manifest.source
    if manifest.protocol != "cohhn" or model not in MODELS.get(source, {}):
        return {}
    if label in (model, FULL):
        return dict(zip(MEASURES, MODELS[source][model], strict=True))
    if model == "mgmi" and label in ABLATIONS:
        return dict(zip(MEASURES[2:], ABLATIONS[label][source], strict=True))
    return {}
