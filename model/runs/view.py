"""The SQL view `runs`, with a row for each finished run of a store."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path

from mgmi.features.io.database import literal
from mgmi.model.runs.record import RECORD

FIELDS = {
    "name": "VARCHAR",
    "model": "VARCHAR",
    "recipe": "VARCHAR",
    "seed": "BIGINT",
    "protocol": "VARCHAR",
    "fingerprint": "VARCHAR",
    "price_levels": "BIGINT",
    "finished_at": "TIMESTAMPTZ",
    "seconds": "DOUBLE",
}
SCORES = {"targets": "BIGINT"} | dict.fromkeys(["P@10", "MRR@10", "P@20", "MRR@20"], "DOUBLE")


def runs_view(store: Path) -> str:
    """Return the statement that creates the view. It shows each record as it was written."""
    columns = [f"TRY_CAST(run ->> '{key}' AS {kind}) AS {key}" for key, kind in FIELDS.items()]
    for split in ("valid", "test"):
        for key, kind in SCORES.items():
            name = f"{split}_{key.lower().replace('@', '')}"
            columns.append(f"TRY_CAST(run -> '{split}' ->> '{key}' AS {kind}) AS {name}")
    return (
        f"CREATE VIEW runs AS SELECT {', '.join(columns)}, run AS details FROM unnest(CAST(CAST("
        f"{literal(json.dumps(list(records(store))))} AS JSON) AS JSON[])) AS records(run)"
    )


def records(store: Path) -> Iterator[object]:
    for path in sorted((store / "runs").glob(f"[!.]*/{RECORD}")):
        try:
            yield {**json.loads(path.read_bytes())}
        except ValueError, TypeError, OSError, RecursionError:
            logging.getLogger("mgmi").warning(f"Left out the run {path.parent}: it is damaged.")
