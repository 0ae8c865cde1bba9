"""A tag folder on disk: Parquet tables, and `tags.json` to say what they are."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import JsonValue

from mgmi.features.errors import InputError
from mgmi.features.io.atomic import PENDING, WORK_IN_PROGRESS, new_version
from mgmi.features.io.folder import Contents, Input, StoreFiles

if TYPE_CHECKING:
    import duckdb
    import polars as pl

MARKER = "tags.json"
TABLES = ("taggings", "tags", "tag_graph", "communities", "user_profiles", "item_profiles")


@dataclass(frozen=True)
class TagLog:
    """A tag log holds the taggings that `read_tags` has read, and how it read them."""

    rows: pl.DataFrame
    """`user_id`, `item_id`, `tag` and `time`, with no triple twice."""
    dropped: dict[str, int]
    inputs: list[Input]
    settings: dict[str, JsonValue]


class TagManifest(Contents):
    file_name: ClassVar[str] = MARKER
    command: ClassVar[str] = "mgmi tags fit"
    noun: ClassVar[str] = "tag folder"
    remedy: ClassVar[str] = "Build the folder again with `mgmi tags fit --overwrite`."

    format_version: int = 1
    method: str
    seed: int
    settings: dict[str, JsonValue]
    counts: dict[str, int]
    dropped: dict[str, int]
    """Rows by reason. With the taggings they add up to the rows read."""
    graph: dict[str, int | float | None]
    test: dict[str, int | float]
    baselines: dict[str, dict[str, int | float]]


class TagStore:
    """This is a read-only view of a tag folder, which a rebuild of the folder does not change."""

    def __init__(self, files: StoreFiles[TagManifest]) -> None:
        self.path = files.folder
        self.manifest = files.manifest
        self._files = files

    @classmethod
    def open(cls, out: str | PathLike[str]) -> Self:
        """Open a tag folder.

        Args:
            out: The folder that `fit_tags` wrote.

        Returns:
            A view of it as it is now.
        """
        return cls(StoreFiles(Path(out), TagManifest))

    def __fspath__(self) -> str:
        return str(self.path)

    @staticmethod
    def is_at(out: str | PathLike[str]) -> bool:
        """Say whether `out` is a tag folder. Anyone's data may be named `tags.json`."""
        folder = Path(out)
        whole = (folder / MARKER).is_file() and (folder / "tag_graph.parquet").is_file()
        return whole or (folder / PENDING / MARKER).is_file()

    def table(self, name: str) -> pl.DataFrame:
        """Read a table.

        Args:
            name: One of `TABLES`.

        Returns:
            The whole table.
        """
        import polars as pl

        if name not in TABLES:
            raise InputError(f'there is no table "{name}". Choose from: {", ".join(TABLES)}.')
        return pl.read_parquet(self._files.path(f"{name}.parquet"))

    def connect(self) -> duckdb.DuckDBPyConnection:
        """Return a DuckDB connection with a view for each table."""
        from mgmi.features.store.views import open_tables

        connection = open_tables({name: self._files.path(f"{name}.parquet") for name in TABLES})
        weakref.finalize(connection, lambda files: None, self._files)  # Keeps the files open.
        return connection


@contextmanager
def new_tag_folder(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a draft that becomes `out`. Only a tag folder is ever replaced."""
    if TagStore.is_at(out):
        if not overwrite:
            raise InputError(f"{out} holds tag communities. Add --overwrite to replace them.")
    elif out.exists() and (
        out.is_file() or any(path.name not in WORK_IN_PROGRESS for path in out.iterdir())
    ):
        raise InputError(f"{out} is not a tag folder. Name a new or an empty folder.")
    with new_version(out, MARKER) as draft:
        yield draft
