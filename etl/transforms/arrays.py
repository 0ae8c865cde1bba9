"""The store's arrays and lists, written in pieces so that their size is not bound by memory.

Polars goes between Arrow and NumPy, because PyArrow would import pandas to do so.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import DTypeLike, NDArray

from mgmi.etl.transforms.catalog import Catalog
from mgmi.features.dataset.csr import Csr, distinct_pairs, offsets_of, ranges
from mgmi.features.items.side_features import feature_rows

PIECE = 250_000
"""Sessions, or events, at a time."""


def write_arrays(folder: Path, bare_sessions: Path, catalog: Catalog) -> None:
    """Write `arrays/`, and `sessions.parquet` with its lists, from `events.parquet`."""
    arrays = folder / "arrays"
    arrays.mkdir()
    events = pq.ParquetFile(folder / "events.parquet")
    indices = copy_column(events, "item_num", arrays / "sessions.indices.npy", np.int32)
    copy_column(events, "is_target", arrays / "is_target.npy", np.bool_)
    table = pq.ParquetFile(bare_sessions)
    copy_column(table, "started_at", arrays / "started_at.npy", np.int64)
    sessions = Csr(offsets_of(pl.Series(table.read(["length"])[0]).to_numpy()), indices)
    np.save(arrays / "sessions.offsets.npy", sessions.offsets)
    with ThreadPoolExecutor(1) as pool:
        incidence = pool.submit(write_incidence, arrays, sessions, len(catalog.items))
        write_sessions(folder / "sessions.parquet", table, sessions, catalog.items["item_id"])
        incidence.result()
    for name, pairs in feature_pairs(catalog):
        rows = feature_rows(pairs, len(catalog.items))
        np.save(arrays / f"item_{name}.offsets.npy", rows.offsets)
        np.save(arrays / f"item_{name}.indices.npy", rows.indices)


def feature_pairs(catalog: Catalog) -> Iterator[tuple[str, pl.DataFrame]]:
    yield "price_level", catalog.prices.rename({"price_level": "value"})
    further = catalog.attributes.filter(name="category").drop("name")
    yield "category", pl.concat([catalog.items.select("item_num", value="category_id"), further])
    for number, name in enumerate(catalog.attribute_names):
        yield f"attribute_{number}", catalog.attributes.filter(name=name)


def copy_column(table: pq.ParquetFile, name: str, path: Path, dtype: DTypeLike) -> NDArray[Any]:
    array = allocate(path, table.metadata.num_rows, dtype)
    start = 0
    for batch in table.iter_batches(PIECE, columns=[name]):
        array[start : start + len(batch)] = pl.Series(batch[0]).to_numpy()
        start += len(batch)
    return array


def write_sessions(path: Path, table: pq.ParquetFile, sessions: Csr, item_ids: pl.Series) -> None:
    ids = item_ids.to_arrow().cast(pa.large_string())
    kind = pa.large_list(pa.dictionary(pa.int32(), ids.type))
    schema = table.schema_arrow.append(pa.field("items", kind))
    options = {"use_dictionary": ["split", "items.list.element"], "write_statistics": ["split"]}
    with pq.ParquetWriter(path, schema, store_schema=False, **options) as writer:
        for batch, (_, piece) in zip(table.iter_batches(PIECE), pieces(sessions), strict=True):
            items = pa.DictionaryArray.from_arrays(pl.Series(piece.indices).to_arrow(), ids)
            lists = pa.LargeListArray.from_arrays(pl.Series(piece.offsets).to_arrow(), items)
            writer.write_batch(batch.append_column("items", lists))


def write_incidence(arrays: Path, sessions: Csr, items: int) -> None:
    """A first pass counts each row, and a second puts each entry in its place."""
    lengths = np.zeros(sessions.rows, np.int64)
    per_item = np.zeros(items, np.int64)
    for start, piece in pieces(sessions):
        edges = distinct_pairs(piece.owners(), piece.indices, piece.rows)
        lengths[start : start + piece.rows] = edges.lengths
        per_item += np.bincount(edges.indices, minlength=items)
    offsets, ends = offsets_of(lengths), offsets_of(per_item)
    np.save(arrays / "session_items.offsets.npy", offsets)
    np.save(arrays / "item_sessions.offsets.npy", ends)
    session_items = allocate(arrays / "session_items.indices.npy", offsets[-1], np.int32)
    item_sessions = allocate(arrays / "item_sessions.indices.npy", offsets[-1], np.int32)
    for start, piece in pieces(sessions):
        edges = distinct_pairs(piece.owners(), piece.indices, piece.rows)
        session_items[offsets[start] : offsets[start + piece.rows]] = edges.indices
        holders = distinct_pairs(edges.indices, start + edges.owners(), items)
        item_sessions[ranges(ends[:-1], holders.lengths)] = holders.indices
        ends[:-1] += holders.lengths


def pieces(sessions: Csr) -> Iterator[tuple[int, Csr]]:
    for start in range(0, sessions.rows, PIECE):
        offsets = sessions.offsets[start : start + PIECE + 1]
        yield start, Csr(offsets - offsets[0], sessions.indices[offsets[0] : offsets[-1]])


def allocate(path: Path, size: int, dtype: DTypeLike) -> NDArray[Any]:
    """A mapped array with real blocks: on a full disk, filling a sparse one kills the process."""
    array = np.lib.format.open_memmap(path, "w+", dtype, (int(size),))
    with path.open("r+b") as file:
        file.seek(array.offset)
        for start in range(0, array.nbytes, 2**20):
            file.write(bytes(min(2**20, array.nbytes - start)))
    return np.asarray(array)
