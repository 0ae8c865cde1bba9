"""From a file of sessions to a file of recommendations."""

from os import PathLike
from pathlib import Path

from mgmi.etl.inputs.session_file import open_sessions
from mgmi.etl.settings import Settings
from mgmi.features.io import guard
from mgmi.features.io.table_writer import table_writer
from mgmi.model.serving.bulk import batch_size, write_recommendations
from mgmi.model.serving.recommender import Ids, Recommender


def recommend_file(
    run: str | PathLike[str] | Recommender,
    sessions: str | PathLike[str],
    output: str | PathLike[str],
    k: int = 20,
    *,
    only: Ids | None = None,
    exclude: Ids = (),
    exclude_seen: bool = False,
    **reading: object,
) -> dict[str, int]:
    """Recommend for each session of a file or a folder, into a CSV or Parquet file.

    `reading` names columns and formats as `mgmi.etl.build` does: `session`, `item`, `time`,
    `encoding` and so on. Returns the counts of `sessions` and of `rows` written.
    """
    sessions, output, settings = Path(sessions), Path(output), Settings.of(**reading)
    recommender = run if isinstance(run, Recommender) else Recommender.load(run)
    filters = recommender.filters(only, exclude, exclude_seen)
    with (
        guard.reading(recommender.run, sessions),
        table_writer(output) as write,
        open_sessions(sessions, settings) as file,
    ):
        batches = file.batches(batch_size(k))
        rows = write_recommendations(recommender, batches, file.count, write, k, filters)
    return {"sessions": file.count, "rows": rows}
