"""Fit tag communities into a folder, and compare the methods that find them."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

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
from mgmi.model.tags.evaluate import Trial

log = logging.getLogger("mgmi")


def fit_tags(
    tag_log: TagLog,
    out: str | PathLike[str],
    *,
    method: str = "leiden",
    seed: int = 0,
    overwrite: bool = False,
) -> TagStore:
    """Write the tables, from every row. The test score is of a second graph, built without test."""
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
        trial = Trial(taggings, "test", seed)
        manifest = TagManifest(
            method=method,
            seed=seed,
            settings=tag_log.settings,
            inputs=tag_log.inputs,
            counts={"taggings": len(taggings), **counts, "edges": len(edges)},
            dropped=tag_log.dropped,
            graph=communities.summary(),
            test=trial.with_communities(
                find_communities(trial.train, trial.edges, method, seed).of_tag
            ),
            baselines=trial.baselines(),
            files={path.name: checksum(path) for path in sorted(draft.iterdir())},
        )
        (draft / MARKER).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    return TagStore.open(out)


def compare_tags(
    out: str | PathLike[str], *, methods: Sequence[str] | None = None, seeds: int = 3
) -> list[dict[str, Any]]:
    """A row per method, best on validation first, then the baselines, then skipped methods.

    Figures are means over the seeds. `graph` describes the graph that test was scored on.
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
            trial = Trial(taggings, split, seed)
            for name in (name for name, reason in reasons.items() if not reason):
                communities = find_communities(trial.train, trial.edges, name, seed)
                runs[name][split].append(trial.with_communities(communities.of_tag))
                if split == "test":
                    runs[name]["graph"].append(communities.summary())
            for name, accuracy in trial.baselines().items():
                runs[name][split].append(accuracy)
    rows: list[dict[str, Any]] = [
        {"method": name, **{part: means(each) for part, each in parts.items()}}
        for name, parts in runs.items()
    ]
    rows.sort(key=lambda row: (0, -row["valid"].get("Recall@20", 0)) if "graph" in row else (1, 0))
    return rows + [{"method": name, "skipped": why} for name, why in reasons.items() if why]


def means(runs: list[dict[str, Any]]) -> dict[str, float | None]:
    """By key. Counts stay whole numbers."""
    result: dict[str, float | None] = {}
    for key, first in runs[0].items():
        values = [run[key] for run in runs]
        result[key] = None if None in values else fmean(values)
        if isinstance(first, int):
            result[key] = round(fmean(values))
    return result
