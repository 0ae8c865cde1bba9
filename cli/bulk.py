"""From a file of sessions, or a list of users, to a file of recommendations."""

from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from mgmi.etl.inputs.session_file import open_sessions
from mgmi.etl.options import Options
from mgmi.features.errors import InputError
from mgmi.features.ids import id_text
from mgmi.features.io import guard
from mgmi.features.io.table_writer import table_writer
from mgmi.features.store.manifest import MANIFEST, Manifest
from mgmi.model.runs.record import Run
from mgmi.model.serving.bulk import batch_size, recommendations, user_batches
from mgmi.model.serving.queries import Ids, several
from mgmi.model.serving.recommender import Recommender
from mgmi.model.serving.rules import ItemRules, Rules


class FileOptions(Rules, Options, total=False):
    """The rules for each list, and how the sessions are read."""


def recommend_file(
    run: str | PathLike[str] | Recommender,
    sessions: str | PathLike[str] | object,
    output: str | PathLike[str],
    k: int = 20,
    *,
    predict: str | None = None,
    explain: bool = False,
    **options: Unpack[FileOptions],
) -> dict[str, int]:
    """Recommend for each session of a log, into a file.

    Args:
        run: A run's folder, a store for its live run, or a loaded run.
        sessions: A file, a folder or a data frame, with a row for each click or for each session.
        output: The file to write, whose name ends in .csv or .parquet.
        k: How many to recommend for each session.
        predict: A type of event, such as "purchase", to ask what its item will be.
        explain: Add the columns `reason` and `reason_item_id`.
        **options: The rules that `Recommender.recommend` takes. Also columns and formats, as
            `build` takes them: by default, those of the run's build.

    Returns:
        The counts of `sessions` and of `rows` written.
    """
    recommender = run if isinstance(run, Recommender) else Recommender.load(run)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    rules = {name: given.pop(name) for name in Rules.__annotations__ if name in given}
    filters = recommender.catalog.filters(**rules)
    path = sessions if isinstance(sessions, str | PathLike) else None
    with (
        guard.reading(recommender.run, path),
        table_writer(Path(output)) as write,
        open_sessions(
            sessions, recommender.run.record.source, build_of(recommender.run), given
        ) as file,
    ):
        batches, rows = file.batches(batch_size(k)), 0
        for table in recommendations(
            recommender, batches, file.count, k, predict, filters, explain
        ):
            write(table)
            rows += len(table)
    return {"sessions": file.count, "rows": rows}


def recommend_users(
    run: str | PathLike[str] | Recommender,
    output: str | PathLike[str],
    k: int = 20,
    *,
    user_ids: Ids | None = None,
    predict: str | None = None,
    explain: bool = False,
    **rules: Unpack[ItemRules],
) -> dict[str, int]:
    """Recommend for users from their earlier sessions alone, as for an e-mail, into a file.

    Args:
        run: A run's folder, a store for its live run, or a loaded run.
        output: The .csv or .parquet file to write, with `user_id`, `rank`, `item_id` and `score`.
        k: How many to recommend for each user.
        user_ids: By default all that the run knows. Any other gets the items that sell now.
        predict: A type of event, such as "purchase", to ask what its item will be.
        explain: Add the columns `reason` and `reason_item_id`.
        rules: Any of `only`, `exclude`, `categories`, `min_price`, `max_price` and `per_category`.

    Returns:
        The counts of `users` and of `rows` written.
    """
    recommender = run if isinstance(run, Recommender) else Recommender.load(run)
    if not len(users := recommender.user_ids):
        raise InputError(
            f"{recommender.run.path} knows no users. Build the store from a log with a user_id "
            "column, or name it with --session and --user, and fit again."
        )
    if user_ids is not None:
        known = recommender.vocabulary.users
        texts = dict.fromkeys(id_text(user, known, "user_id") for user in several(user_ids))
        users = pl.Series(list(texts), dtype=pl.String)
    filters = recommender.catalog.filters(**rules)
    with guard.reading(recommender.run), table_writer(Path(output)) as write:
        batches, rows = user_batches(users, batch_size(k)), 0
        for table in recommendations(
            recommender, batches, len(users), k, predict, filters, explain
        ):
            write(table.drop("popular"))
            rows += len(table)
    return {"users": len(users), "rows": rows}


def build_of(run: Run) -> dict[str, Any]:
    """Return the settings of a run's build. In format 1, only the store that holds it has them."""
    manifest = run.path.resolve().parent.parent / MANIFEST
    if run.record.format == 1 and manifest.is_file():
        return Manifest.parse(manifest.read_bytes(), manifest).settings
    return run.record.build
