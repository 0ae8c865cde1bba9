"""A built store: its tables, SQL over them, and the history that models learn from."""

import weakref
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mgmi.features.errors import InputError
from mgmi.features.io.folder import StoreFiles
from mgmi.features.store.manifest import SPLITS, Manifest, Split

# Each library loads in the method that needs it: `mgmi sql` needs no Polars.
if TYPE_CHECKING:
    import duckdb
    import polars as pl
    from numpy.typing import NDArray

    from mgmi.features.dataset.csr import Csr
    from mgmi.features.dataset.history import History
    from mgmi.features.dataset.sessions import Sessions
    from mgmi.features.store.inputs import Inputs

TABLES = ("sessions", "events", "items", "attributes", "categories", "prices", "dropped")
LEVELLED_TABLES = ("events", "items", "categories", "prices")
MAX_PRICE_LEVELS = 1_000


class Store:
    """A read-only view of a store. It stays as it was opened, even if the folder is rebuilt."""

    def __init__(self, files: StoreFiles[Manifest], manifest: Manifest) -> None:
        self.path = files.folder
        self.manifest = manifest
        self._files = files
        self._as_built = manifest.price_levels == files.manifest.price_levels

    @classmethod
    def open(cls, out: str | PathLike[str]) -> Store:
        """Open a store.

        Args:
            out: The folder that `build` wrote.

        Returns:
            A view of it as it is now. Each table is read on first use.
        """
        if isinstance(out, Store):
            return out
        files = StoreFiles(Path(out), Manifest)
        return cls(files, files.manifest)

    def __fspath__(self) -> str:
        return str(self.path)

    @cached_property
    def sessions(self) -> pl.DataFrame:
        return self._table("sessions")

    @cached_property
    def events(self) -> pl.DataFrame:
        return self._table("events")

    @cached_property
    def items(self) -> pl.DataFrame:
        return self._table("items")

    @cached_property
    def attributes(self) -> pl.DataFrame:
        return self._table("attributes")

    @cached_property
    def categories(self) -> pl.DataFrame:
        return self._table("categories")

    @cached_property
    def prices(self) -> pl.DataFrame:
        return self._table("prices")

    @cached_property
    def dropped(self) -> pl.DataFrame:
        return self._table("dropped")

    @cached_property
    def visits(self) -> pl.DataFrame:
        """The known users' sessions of one event. A store of format 1 did not keep them."""
        import polars as pl

        if self.manifest.format_version > 1:
            return self._table("visits")
        ids = dict.fromkeys(["session_id", "user_id", "item_id"], pl.String)
        return pl.DataFrame(schema={**ids, "time": pl.Datetime("us"), "event": pl.String})

    def sql(self, query: str) -> pl.DataFrame:
        """Run SQL over the tables, and the views `clicks` and `runs`.

        Args:
            query: One or more statements in DuckDB's dialect.

        Returns:
            The result of the last statement.
        """
        import polars as pl

        from mgmi.features.store.views import execute, query_errors

        with self.connect() as connection, query_errors():
            *_, result = None, *execute(connection, query, self.path)
            return pl.DataFrame() if result is None else result.pl()

    def connect(self) -> duckdb.DuckDBPyConnection:
        """Return a DuckDB connection with a view for each table."""
        from mgmi.features.store.views import open_views

        tables = [*TABLES, "visits"] if self.manifest.format_version > 1 else TABLES
        paths = {name: self._files.path(f"{name}.parquet") for name in tables}
        connection = open_views(paths, self.path)
        if "visits" not in paths:
            connection.register("visits", self.visits)
        weakref.finalize(connection, lambda files: None, self._files)  # Keeps the files open.
        if not self._as_built:
            for name in LEVELLED_TABLES:
                connection.register(name, getattr(self, name))
        return connection

    def file(self, name: str) -> str:
        """Return a path that leads to one of the manifest's files, as it was opened."""
        return self._files.path(name)

    def split_range(self, split: Split) -> range:
        """Return the session numbers of a split."""
        if split not in SPLITS:
            raise InputError(f'there is no split "{split}". Choose from: {", ".join(SPLITS)}.')
        counts = self.manifest.counts.splits
        start = sum(counts[earlier].sessions for earlier in SPLITS[: SPLITS.index(split)])
        return range(start, start + counts[split].sessions)

    def history(self, until: Split) -> History:
        """Cut the store at the end of a split.

        Args:
            until: "train", "valid" or "test".

        Returns:
            The sessions up to then, and the items known by then.
        """
        from mgmi.features.dataset.history import History

        count, inputs = self.split_range(until).stop, self._inputs
        items = self.manifest.counts.splits[until].known_items
        item_sessions = self._csr("item_sessions").head(items)
        if count < self.manifest.counts.sessions:
            item_sessions = item_sessions.keep(item_sessions.indices < count)
        log = inputs.log.head(count)
        is_target = self._array("is_target")[: len(log.clicks.indices)]
        if self.manifest.baskets:  # Further lines of an item say nothing more.
            first = log.clicks.first_occurrences()
            log, is_target = log.keep(first), is_target[first]
        return History(
            log=log,
            is_target=is_target,
            started_at=self._array("started_at")[:count] if self.manifest.has_times else None,
            session_items=self._csr("session_items").head(count),
            item_sessions=item_sessions,
            item_features={name: rows.head(items) for name, rows in self._item_features.items()},
            visits=self._visits_before(count, items),
            event_types=inputs.event_types,
            baskets=self.manifest.baskets,
            has_pauses=self.manifest.has_times and not self.manifest.baskets,
        )

    @property
    def user_ids(self) -> pl.Series:
        """The id of each visitor of the histories."""
        return self._inputs.user_ids

    @cached_property
    def feature_values(self) -> pl.DataFrame:
        """The `name` and `value` of each text among the items' features, in order of number."""
        import polars as pl

        from mgmi.features.items.side_features import feature_values
        from mgmi.features.items.text import title_words

        facts, main = self.attributes, self.items.select("item_num", value="category_id")
        pairs = {"category": pl.concat([main, facts.filter(name="category").drop("name")])}
        for name, attribute in zip(
            [*self._item_features][2:], self.manifest.attributes, strict=False
        ):
            pairs[name] = facts.filter(name=attribute)
        pairs["title"] = title_words(self.items)
        tables = (
            feature_values(rows).to_frame().with_columns(name=pl.lit(name))
            for name, rows in pairs.items()
        )
        return pl.concat(tables).select("name", "value")

    def with_price_levels(self, n: int) -> Store:
        """Band the prices anew. Nothing is written.

        Args:
            n: The number of price levels.

        Returns:
            This store as it would be if built with that many.
        """
        if not 1 <= n <= MAX_PRICE_LEVELS:
            raise InputError(f"price levels must be from 1 to {MAX_PRICE_LEVELS:,}, not {n}.")
        settings = self.manifest.settings | {"price_levels": n}
        changes = {"price_levels": n, "settings": settings}
        return Store(self._files, self.manifest.model_copy(update=changes))

    def has_data_of(self, fingerprint: str, price_levels: int) -> bool:
        """Whether a run that records these was fitted on this build."""
        return self.with_price_levels(price_levels).manifest.fingerprint == fingerprint

    def _table(self, name: str) -> pl.DataFrame:
        import polars as pl

        from mgmi.features.items.price_levels import price_levels, with_edges

        table = pl.read_parquet(self._files.path(f"{name}.parquet"))
        if self._as_built or name not in LEVELLED_TABLES:
            return table
        n = self.manifest.price_levels
        if name == "categories":
            return with_edges(table, n)
        category = (table if name == "items" else self.items)["category_id"]
        rows = table.with_columns(category.gather(table["item_num"]))
        return table.with_columns(price_levels(rows, self.categories, n, self.manifest.protocol))

    @cached_property
    def _inputs(self) -> Inputs:
        import polars as pl

        from mgmi.features.store.inputs import read_inputs

        users = pl.read_parquet(self._files.path("sessions.parquet"), columns=["user_id"])
        numbers = self.items.select("item_id", "item_num")
        return read_inputs(
            self._csr("sessions"),
            self.split_range("train").stop,
            pl.scan_parquet(self._files.path("events.parquet")),
            users["user_id"],
            self.visits.join(numbers, on="item_id", maintain_order="left"),
            self.manifest.has_times,
        )

    def _visits_before(self, session: int, items: int) -> Sessions | None:
        """Return the visits to these items from before any session from this one on began."""
        visits, later = self._inputs.visits, self._array("started_at")[session:]
        if visits is None or visits.times is None:
            return None
        early = visits.times < later.min() if len(later) else True
        return visits.take((early & (visits.clicks.indices < items)).nonzero()[0])

    @cached_property
    def _item_features(self) -> dict[str, Csr]:
        from mgmi.features.items.price_levels import price_bands
        from mgmi.features.items.side_features import feature_rows
        from mgmi.features.items.text import title_words
        from mgmi.features.items.views import DERIVED

        features = {"price_level": self._item_levels(), "category": self._csr("item_category")}
        for number, name in enumerate(self.manifest.attributes):
            name = f"catalog_{name}" if name in (*DERIVED, "price_band") else name
            features[name] = self._csr(f"item_attribute_{number}")
        for name, values in {"title": title_words, "price_band": price_bands}.items():
            features[name] = feature_rows(values(self.items), len(self.items))
        return features

    def _item_levels(self) -> Csr:
        if self._as_built:
            return self._csr("item_price_level")
        from mgmi.features.items.side_features import feature_rows

        return feature_rows(self.prices.rename({"price_level": "value"}), len(self.items))

    def _csr(self, name: str) -> Csr:
        from mgmi.features.dataset.csr import Csr

        return Csr(self._array(f"{name}.offsets"), self._array(f"{name}.indices"))

    def _array(self, name: str) -> NDArray[Any]:
        import numpy as np

        with Path(self._files.path(f"arrays/{name}.npy")).open("rb") as file:
            file.seek(0)
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            return np.asarray(np.memmap(file, dtype, "r", file.tell(), shape))
