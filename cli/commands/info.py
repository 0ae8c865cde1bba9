"""`mgmi info`"""

from typing import Any

from mgmi.cli.commands.options import JsonFlag, StoreArgument
from mgmi.cli.render.output import print_json, print_table
from mgmi.features.errors import printable

DAYS = 14
"""The latest daily figures that are printed. JSON and SQL have them all."""


def info(out: StoreArgument, json: JsonFlag = False) -> None:
    """Show a store's counts, what was dropped and why, checks of its data, its runs and days."""
    from mgmi.features import Store
    from mgmi.features.store.summary import summary
    from mgmi.model.runs.daily import shown_days
    from mgmi.model.runs.live import promoted
    from mgmi.model.runs.promotion import succession

    found = summary(Store.open(out))
    found["live"] = next(reversed(promoted(out) or succession(out)), None)
    found["daily"] = [day.model_dump(mode="json") for day in shown_days(out)]
    if json:
        print_json(found)
        return
    print_overview(found)
    section(
        ["count", "ours", "paper"], [(words(k), *v.values()) for k, v in found["paper"].items()]
    )
    section(["", *found["session_length"]], [("session length", *found["session_length"].values())])
    section(["share", "%"], [(words(k), v) for k, v in found["percent"].items() if v is not None])
    if levels := found["items_per_price_level"]:
        counts = " ".join(str(levels.get(level, 0)) for level in range(max(levels) + 1))
        print(f"\nitems per price level, from level 0: {counts}")
    section(
        [
            "run",
            "model",
            "recipe",
            "seed",
            "seconds",
            "valid P@20",
            "test P@20",
            "test MRR@20",
            "build",
        ],
        [tuple(run.values()) for run in found["runs"]],
    )
    if found["live"]:
        print(f"\nlive run: {printable(found['live'])}")
    print_days(found["daily"][-DAYS:])
    for note in found["notes"]:
        print(f"\nnote: {printable(note)}")


def print_days(days: list[dict[str, Any]]) -> None:
    section(
        ["day", "live run", "targets", "P@20", "95% interval", "MRR@20", "next run", "went live"],
        [
            (
                *(day[key] for key in ("day", "run", "targets", "p20")),
                f"{day['p20_low']:.2f} to {day['p20_high']:.2f}",
                *(day["mrr20"], day["new_run"], "yes" if day["promoted"] else "no"),
            )
            for day in days
        ],
    )


def print_overview(found: dict[str, Any]) -> None:
    print(
        "{store}: {source} under the {protocol} protocol, with {sessions:,} sessions, "
        "{items:,} items and {categories:,} categories".format(**found)
    )
    if found["reading"]:
        print_reading(**found["reading"])
    dropped = [(f"dropped: {reason}", rows) for reason, rows in found["dropped"].items()]
    section(["", "rows"], [("read", found["rows_read"]), *dropped, ("kept", found["events"])])
    section(
        ["split", "sessions", "events", "targets", "known items"],
        [(name, *split.values()) for name, split in found["splits"].items()],
    )


def print_reading(
    columns: dict[str, str], first_time: str | None, last_time: str | None, sample_items: list[str]
) -> None:
    lines = [
        "columns: " + ", ".join(f"{role} = {name}" for role, name in columns.items()),
        f"times:   {first_time} to {last_time} UTC" if first_time else "times:   none",
        "items:   such as " + ", ".join(f'"{item}"' for item in sample_items),
    ]
    print("", *map(printable, lines), sep="\n")


def section(header: list[str], rows: list[tuple[Any, ...]]) -> None:
    if rows:
        print()
        print_table(header, rows)


def words(key: str) -> str:
    return key.replace("_", " ")
