"""Fit tag communities into a folder, and compare the methods that find them."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any, Required, TypedDict

from mgmi.features.errors import InputError
from mgmi.features.io.atomic import parquet_bytes
from mgmi.features.io.folder import checksum
from mgmi.features.io.frozen import split_commas
from mgmi.features.io.guard import keep_raw_files
from mgmi.features.tag_store import MARKER, TagLog, TagManifest, TagStore, new_tag_folder
from mgmi.features.tags.communities import METHODS, find_communities, too_slow
from mgmi.features.tags.graph import tag_graph
from mgmi.features.tags.profiles import numbered
from mgmi.features.tags.tables import tag_tables
from mgmi.model.tags.evaluate import Holdout

log = logging.getLogger("mgmi")


class MethodResult(TypedDict, total=False):
    """This is one row of `compare_tags`. A skipped method has only `method` and `skipped`."""

    method: Required[str]
    valid: dict[str, float | None]
    test: dict[str, float | None]
    graph: dict[str, float | None]
    """It describes the communities that test was scored on. A baseline has none."""
    skipped: str
    """It gives the reason."""


def fit_tags(
    tag_log: TagLog,
    out: str | PathLike[str],
    *,
    method: str = "leiden",
    seed: int = 0,
    overwrite: bool = False,
) -> TagStore:
    """Find communities of tags, and write them with the graph and the profiles to a folder.

    The tables come from every row. The test score is of a second graph, built without the test
    resources. It needs the extra `tags`.

    Args:
        tag_log: The taggings, from `read_tags`.
        out: The folder to write.
        method: `leiden`, `louvain`, `label-propagation`, `infomap`, `fast-greedy` or `walktrap`.
        seed: The same seed gives the same communities.
        overwrite: Whether to replace a tag folder at `out`.

    Returns:
        The tag folder, opened. Its `manifest` holds the counts and the scores.

    Raises:
        InputError: `out` is taken, or the method is unknown or too slow for this graph.
    """
    taggings = numbered(tag_log.rows)
    counts = {f"{kind}s": taggings[f"{kind}_num"].n_unique() for kind in ("user", "item", "tag")}
    with new_tag_folder(Path(out), overwrite) as draft:
        edges = tag_graph(taggings)
        if reason := too_slow(method, counts["tags"], edges):
            raise InputError(f"{method} is too slow here: {reason}. Use --method leiden.")
        if edges.is_empty():
            log.warning("No resource has two tags, so every tag is a community by itself.")
        communities = find_communities(taggings, edges, method, seed)
        for name, table in tag_tables(taggings, edges, communities.of_tag).items():
            (draft / f"{name}.parquet").write_bytes(parquet_bytes(table))
        keep_raw_files(tag_log.inputs, draft, Path(out))
        holdout = Holdout(taggings, "test", seed)
        manifest = TagManifest(
            method=method,
            seed=seed,
            settings=tag_log.settings,
            inputs=tag_log.inputs,
            counts={"taggings": len(taggings), **counts, "edges": len(edges)},
            dropped=tag_log.dropped,
            graph=communities.summary(),
            test=holdout.with_communities(
                find_communities(holdout.train, holdout.edges, method, seed).of_tag
            ),
            baselines=holdout.baselines(),
            files={path.name: checksum(path) for path in sorted(draft.iterdir())},
        )
        (draft / MARKER).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    return TagStore.open(out)


def compare_tags(
    out: str | PathLike[str], *, methods: Sequence[str] | None = None, seeds: int = 3
) -> list[MethodResult]:
    """Compare the methods of finding communities, by the recommender that is built on each.

    Args:
        out: A tag folder.
        methods: The methods' names. The default is all six.
        seeds: How many seeds, from 0, the figures are averaged over.

    Returns:
        A row for each method, best on validation first; then the baselines; then the methods
        that were skipped.
    """
    if seeds < 1:
        raise InputError(f"seeds must be 1 or more, not {seeds}.")
    store = TagStore.open(out)
    tags, edges = store.manifest.counts["tags"], store.table("tag_graph")
    reasons = {name: too_slow(name, tags, edges) for name in split_commas(methods) or METHODS}
    taggings = store.table("taggings")
    runs: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for seed in range(seeds):
        for split in ("valid", "test"):
            log.info(f"Seed {seed}, {split}")
            holdout = Holdout(taggings, split, seed)
            for name in (name for name, reason in reasons.items() if not reason):
                communities = find_communities(holdout.train, holdout.edges, name, seed)
                runs[name][split].append(holdout.with_communities(communities.of_tag))
                if split == "test":
                    runs[name]["graph"].append(communities.summary())
            for name, accuracy in holdout.baselines().items():
                runs[name][split].append(accuracy)
    rows: list[MethodResult] = []
    for name, parts in runs.items():
        rows.append({"method": name, "valid": means(parts["valid"]), "test": means(parts["test"])})
        if "graph" in parts:
            rows[-1]["graph"] = means(parts["graph"])
    rows.sort(
        key=lambda row: (0, -(row["valid"].get("Recall@20") or 0)) if "graph" in row else (1, 0)
    )
    return rows + [MethodResult(method=name, skipped=why) for name, why in reasons.items() if why]


def means(runs: list[dict[str, Any]]) -> dict[str, float | None]:
    """Average each key over the runs. Counts stay whole numbers."""
    result: dict[str, float | None] = {}
    for key, first in runs[0].items():
        values = [run[key] for run in runs]
        result[key] = None if None in values else fmean(values)
        if isinstance(first, int):
            result[key] = round(fmean(values))
    return result
