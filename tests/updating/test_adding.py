"""A store that is updated is the store of one build from all the files."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mgmi

DATA = Path(__file__).parents[2] / "data"
TIME, NUMBER = pl.col("time"), pl.col("session_id").str.tail(4).cast(int)
FORMS = {
    "session ids": lambda log: log,
    "users and pauses": lambda log: log.drop("session_id"),
    "dates alone": lambda log: log.with_columns(TIME.dt.date()),
    "no times": lambda log: log.drop("time"),
    "newest first": lambda log: log.with_columns(TIME.dt.truncate("20m")).reverse(),
    "ids that strangers share": lambda log: log.with_columns(pl.col("session_id").str.tail(2)),
    "orders": lambda log: log.with_columns(time=1_709_424_000 + 660 * NUMBER),
}


def assert_same(updated, whole):
    """Price levels alone may differ, as their edges stay those of the first build."""
    for name in ["sessions", "events", "visits", "items", "attributes"]:
        ours, theirs = (
            getattr(s, name).drop("price_level", strict=False) for s in (updated, whole)
        )
        assert_frame_equal(ours, theirs)
    assert updated.manifest.counts == whole.manifest.counts


@pytest.mark.parametrize("form", FORMS)
def test_overlaps_late_rows_and_sessions_across_midnight(form, tea, tmp_path):
    log, is_late = tea.days(0, 3), pl.int_range(pl.len()) % 40 == 0
    parts = [log.filter(~is_late), tea.days(2, 4), pl.concat([log.filter(is_late), tea.days(4, 5)])]
    (raw := tmp_path / "raw").mkdir()
    for number, part in enumerate(parts):
        FORMS[form](part).write_csv(raw / f"{number}.csv")
    whole = mgmi.build("events", raw, tmp_path / "whole")
    first = mgmi.build("events", raw / "0.csv", tmp_path / "out")
    for number in (1, 2):
        (raw / f"{number - 1}.csv").unlink()
        assert mgmi.update(first.path, raw / f"{number}.csv").events
    assert_same(mgmi.Store.open(first.path), whole)


def test_price_edges_stay_while_prices_double(tea, tmp_path):
    first = mgmi.build("events", tea.days(0, 1), tmp_path / "out")
    mgmi.update(first.path, tea.days(1, 4).with_columns(pl.col("price") * 2))
    updated = mgmi.Store.open(first.path)
    assert_frame_equal(updated.categories, first.categories)
    assert updated.items["price_level"].mean() > first.items["price_level"].mean() + 2


def test_a_day_whose_date_reads_both_ways_is_read_as_before(tea, tmp_path):
    def written(log):
        return log.with_columns(TIME.dt.offset_by("19d").dt.strftime("%d/%m/%Y %H:%M:%S"))

    out = mgmi.build("events", written(tea.days(8, 10)), tmp_path / "out").path
    mgmi.update(out, written(tea.days(10, 11)))  # 01/04/2024
    assert mgmi.Store.open(out).manifest.reading.last_time.startswith("2024-04-01")


@pytest.mark.parametrize(("source", "log"), [("shopify", "orders*"), ("ga4", "events*")])
def test_a_shops_own_export(source, log, tmp_path):
    raw = shutil.copytree(DATA / source, tmp_path / "raw")
    [file] = raw.glob(log)
    lines = file.read_text("utf-8").splitlines(keepends=True)
    cut = next(n for n in range(35, 99) if source == "ga4" or lines[n][:6] != lines[n - 1][:6])
    file.write_text("".join(lines[:cut]), "utf-8")
    out = mgmi.build(source, raw, tmp_path / "out").path
    file.with_stem(f"{file.stem}_2").write_text("".join(lines), "utf-8")
    assert mgmi.update(out, raw).sessions
    assert_same(mgmi.Store.open(out), mgmi.build(source, raw, tmp_path / "whole"))


def test_what_the_store_has_already_changes_nothing(tea, tmp_path, contents):
    tea.days(0, 2).write_csv(file := tmp_path / "log.csv")
    out = mgmi.build("events", file, tmp_path / "out", catalog=tea.catalog).path
    before = contents(out)
    assert not mgmi.update(out, file).changed
    assert not mgmi.update(out, tea.days(1, 2), catalog=tea.catalog.reverse()).changed
    assert contents(out) == before


BROKEN = {
    "neither the store nor a catalogue": lambda log: log.with_columns(pl.col("item_id") + "x"),
    "lie around 2034-03": lambda log: log.with_columns(TIME.dt.offset_by("10y")),
    "lie around 2023-03": lambda log: log.with_columns(TIME.dt.offset_by("-1y")),
    'no column "user_id"': lambda log: log.drop("user_id"),
    "the same session id": lambda log: log.with_columns(session_id=pl.lit("s")),
    "only one of them has times": lambda log: log.drop("time"),
    "only one of them has session ids": lambda log: log.drop("session_id"),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_export_changes_nothing(message, out, tea, command, contents):
    before = contents(out)
    BROKEN[message](tea.days(10, 11)).write_csv("day.csv")
    assert message in command("update", out, "day.csv", code=2).err
    assert contents(out) == before


@pytest.mark.parametrize("message", list(BROKEN)[:4])
def test_the_next_days_file_does_not_carry_a_broken_one_in(message, tea, tmp_path):
    out = mgmi.build("events", tea.days(0, 1), tmp_path / "out").path
    (raw := tmp_path / "exports").mkdir()
    tea.days(1, 2).write_csv(raw / "1.csv")
    BROKEN[message](tea.days(2, 3).head(50)).write_csv(raw / "2.csv")
    with pytest.raises(mgmi.InputError, match=f"2.csv .*{message}"):
        mgmi.update(out, raw)


def test_a_backlog_is_judged_file_by_file(tea, tmp_path):
    """Each file follows on from the last, though the third is far from the store."""
    out, raw = mgmi.build("events", tea.days(0, 1), tmp_path / "out").path, tmp_path / "raw"
    raw.mkdir()
    for n, item in enumerate(
        pl.col("item_id").str.replace(new, "new") for new in ["u[12]", "u[1-3]", "u[1-4]"]
    ):
        day = tea.days(n + 1, n + 2).with_columns(item, TIME.dt.offset_by(f"{50 * n + 50}d"))
        day.write_csv(raw / f"{n}.csv")
    assert mgmi.update(out, raw).events


def test_new_items_pass_with_their_catalogue_or_by_force(tea, tmp_path):
    out = mgmi.build("events", tea.days(0, 1), tmp_path / "out").path
    x, y = (pl.col("item_id") + letter for letter in "xy")
    with pytest.raises(mgmi.InputError, match="catalogue looks broken"):
        mgmi.update(out, catalog=tea.catalog.with_columns(x))
    both = pl.concat([tea.catalog, tea.catalog.with_columns(x)])
    assert mgmi.update(out, tea.days(1, 2).with_columns(x), catalog=both).events
    assert mgmi.update(out, tea.days(2, 3).with_columns(y), force=True).events


def test_a_fixed_split_takes_no_day(tea, tmp_path):
    out = mgmi.build("events", tea.days(0, 10), tmp_path / "out").path
    mgmi.build("events", tea.days(0, 10), out, protocol="srgnn", overwrite=True)
    assert not list((out / "journal").iterdir())
    with pytest.raises(mgmi.InputError, match="--protocol time"):
        mgmi.update(out, tea.days(10, 11))


def test_user_0_stays_a_customer_on_a_day_that_lacks_user_1(tmp_path):
    def day(number, users):
        rows = [(user, item) for user in users for item in "ab"]
        times = [1_709_424_000 + 86_400 * number + 60 * row for row in range(len(rows))]
        return pl.DataFrame(rows, ["user_id", "item_id"], orient="row").with_columns(
            time=pl.Series(times)
        )

    first = mgmi.build("events", day(0, range(20)), tmp_path / "out")
    mgmi.update(first.path, day(1, [0, 5]))
    assert mgmi.Store.open(first.path).sessions["user_id"].to_list().count("0") == 2
