import logging
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from mgmi import etl
from mgmi.features.errors import InputError
from mgmi.features.io.locks import locked
from mgmi.model import compare, fit
from mgmi.model.experiments.comparison import saved_comparisons
from mgmi.model.experiments.results import difference
from mgmi.model.experiments.variants import settings_by_model
from mgmi.model.registry import MODELS, model_class
from mgmi.model.runs.folder import interrupted
from mgmi.model.runs.plan import make_plan
from mgmi.model.runs.record import Run, finished_runs

TINY = {"dim": 8, "min_steps": 4}


def plain_log(sessions):
    """No prices, and one category."""
    items = np.random.default_rng(0).integers(30, size=4 * sessions)
    return pl.DataFrame({"session_id": np.arange(len(items)) // 4, "item_id": items}).with_columns(
        category=pl.lit("all")
    )


def by_label(comparison):
    return {result.label: result for result in comparison.results}


def hits(out, result, column="rank"):
    """A row for each target, with its P@20 averaged over the result's runs."""
    tables = [pl.read_parquet(out / "runs" / run / "test_ranks.parquet") for run in result.runs]
    each = [(table[column] <= 20).fill_null(False).cast(pl.Float64) for table in tables]
    return tables[0].with_columns(hit=100 * sum(each) / len(each))


def formula_margin(table):
    sums = table.group_by("session_num").agg((pl.col("hit") - table["hit"].mean()).sum())
    return 1.96 * np.sqrt((sums["hit"] ** 2).sum()) / len(table)


def test_figures_are_those_of_the_runs(out):
    comparison = compare(out, ["pop", "stmo", "sknn", "stan"], seeds=2, epochs=1, settings=TINY)
    results = by_label(comparison)
    stmo, table = results["stmo"], hits(out, results["stmo"])
    by_seed = [Run.open(out / "runs" / run).record.test["P@20"] for run in stmo.runs]

    assert by_seed[0] != by_seed[1]
    assert len(results["pop"].runs) == 1
    assert stmo.test["P@20"] == pytest.approx(table["hit"].mean())
    assert stmo.seed_deviations["P@20"] == pytest.approx(np.std(by_seed, ddof=1))
    assert stmo.margins["P@20"] == pytest.approx(formula_margin(table), rel=0.1)
    assert stmo.test["repeat"]["P@20"] == pytest.approx(table.filter("is_repeat")["hit"].mean())
    middling = table.filter(pl.col("position").is_in([3, 4, 5]))
    assert stmo.test["by_length"]["3-5"]["P@20"] == pytest.approx(middling["hit"].mean())
    assert sum(band["targets"] for band in stmo.test["by_length"].values()) == len(table)

    best, second, *_, last = sorted(results.values(), key=lambda result: -result.test["P@20"])
    paired = hits(out, best).with_columns(pl.col("hit") - hits(out, second)["hit"])
    gain = best.differences["P@20"]
    assert (gain.against, gain.points) == (second.label, pytest.approx(paired["hit"].mean()))
    assert gain.margin == pytest.approx(formula_margin(paired), rel=0.1)
    assert last.differences["P@20"].against == best.label
    assert last.differences["P@20"].verdict == "clear loss"
    assert not stmo.published


def test_a_gain_is_clear_only_where_the_interval_says_so(out):
    def verdicts(key, values):
        results = compare(out, ["sknn"], sweep=(key, values)).results
        return [result.differences["P@20"].verdict for result in results]

    assert verdicts("neighbours", [1, 100]) == ["clear gain", "clear loss"]
    assert verdicts("neighbours", [99, 100]) == ["no clear gain"] * 2
    assert verdicts("recent", [50_000, 60_000]) == ["no clear gain"] * 2


def test_a_gain_within_the_spread_of_the_seeds_is_not_clear(out):
    [pop] = compare(out, ["pop"]).results

    def verdict(deviation):
        seeds = {"runs": ["a", "b"], "seed_deviations": {"P@20": deviation}}
        first, second = (pop.model_copy(update=seeds | {"test": {"P@20": p}}) for p in (51, 50))
        return difference(first, second, "P@20", 0.1).verdict

    # With 2 degrees of freedom t is 4.303, and hypot(0.1, 4.303 * 0.2312) is 1.
    assert (verdict(0.23), verdict(0.233)) == ("clear gain", "no clear gain")


def test_a_sweep_is_ranked_by_validation(out):
    results = compare(out, ["sknn"], sweep=("neighbours", range(96, 104))).results
    valid, test = (
        [scores["P@20"] + scores["MRR@20"] for scores in each]
        for each in ([result.valid for result in results], [result.test for result in results])
    )
    assert valid == sorted(valid, reverse=True)
    assert test != sorted(test, reverse=True)
    assert {result.differences["P@20"].against for result in results[1:]} == {results[0].label}


def test_price_levels_are_swept_as_if_the_store_were_built_again(out, sample_log, tmp_path):
    options = {"epochs": 1, "settings": TINY}
    results = by_label(compare(out, ["cohhn"], sweep=("price_levels", ["2", "10"]), **options))
    again = etl.build("cosmetics", sample_log, tmp_path / "again", price_levels=2)
    run = fit(again.path, "cohhn", rerank=False, **options)
    assert results["price_levels=2"].valid == run.record.valid != results["price_levels=10"].valid


def test_runs_are_reused_only_for_the_same_store_and_settings(out, sample_log):
    fit(out, "sknn", rerank=False, name="mine")
    fit(out, "pop", rerank=False, all_data=True, name="everything")
    first = compare(out, ["sknn", "pop"])
    assert by_label(first)["sknn"].runs == ["mine"]
    assert by_label(first)["pop"].runs != ["everything"]
    assert compare(out, ["sknn", "pop"]).results == first.results
    assert len(finished_runs(out)) == 3
    assert Run.open(out).path.name == "everything"
    assert compare(out, ["sknn"], settings={"neighbours": 7}).results[0].runs != ["mine"]

    etl.build("cosmetics", sample_log, out, overwrite=True, split="70/15/15")
    assert compare(out, ["sknn"]).results[0].runs != ["mine"]
    assert [saved.fingerprint == first.fingerprint for saved in saved_comparisons(out)] == [
        True,
        True,
        False,
    ]


def test_a_reranked_run_gives_its_bare_result_unless_all_are_reranked(out):
    record = fit(out, "pop", name="mine").record
    assert record.test["P@20"] > record.test_without_rerank["P@20"]

    bare, reranked = compare(out, ["pop"]), compare(out, ["pop"], rerank=True)

    for comparison, scores, column in [
        (bare, record.test_without_rerank, "rank_without_rerank"),
        (reranked, record.test, "rank"),
    ]:
        [result] = comparison.results
        assert (result.runs, result.test["P@20"]) == (["mine"], scores["P@20"])
        margin = formula_margin(hits(out, result, column))
        assert result.margins["P@20"] == pytest.approx(margin, rel=0.1)
    assert (bare.results[0].reranked_runs, reranked.results[0].reranked_runs) == (0, 1)
    assert any("includes a re-ranker" in note for note in bare.notes)


def test_a_tiny_store_gets_no_intervals_and_says_who_has_no_reranker(tmp_path):
    store = etl.build("events", plain_log(50), tmp_path / "out")
    comparison = compare(store.path, ["pop", "s-pop"], rerank=True)
    assert not any(result.margins or result.differences for result in comparison.results)
    assert "need 30 test sessions" in comparison.notes[0]
    assert sum("is not re-ranked in 1 of 1 runs" in note for note in comparison.notes) == 2


def test_ablations_that_cannot_differ_are_not_fitted(tmp_path):
    store = etl.build("events", plain_log(300), tmp_path / "out")
    comparison = compare(store.path, ablate="mgmi", epochs=1, settings=TINY)
    results = by_label(comparison)
    assert set(comparison.skipped) == {"no price", "no category"}
    assert set(results) == {"full model", "no M-G encoder", "no M-I encoder", "no contrast"}
    assert len(finished_runs(store.path)) == 4
    assert results["no contrast"].differences["P@20"].against == "full model"
    assert not results["full model"].differences
    with pytest.raises(InputError, match="no prices"):
        compare(store.path, sweep=("price_levels", [2, 5]))


def test_stamp_has_the_variants_of_its_paper(out):
    comparison = compare(out, ablate="stamp", epochs=1, settings=TINY)
    assert comparison.skipped == {"mixed attention": "it is the full model"}
    assert len({result.valid["MRR@20"] for result in comparison.results}) == 4


@pytest.mark.parametrize("model", MODELS)
def test_every_listed_variant_is_a_valid_plan(sample_store, model):
    kind = model_class(model).settings_class
    for changes in (kind.ablations | kind.additions).values():
        assert make_plan(sample_store, model, changes=changes).settings.items() >= changes.items()


def test_a_setting_goes_to_the_models_that_have_it_or_to_the_named_one(out):
    compare(out, ["pop", "sknn", "stan"], epochs=3, settings={"stan.recent": 9, "recent": 7})
    found = {run.record.model: run.record.settings.get("recent") for run in finished_runs(out)}
    assert found == {"pop": None, "sknn": 7, "stan": 9}
    changes = settings_by_model(["pop", "stmo", "narm"], {"narm.epochs": 5}, epochs=1)
    assert changes == {"pop": {}, "stmo": {"epochs": 1}, "narm": {"epochs": 5}}


def test_an_interrupted_comparison_goes_on_where_it_stopped(out, tmp_path, caplog, monkeypatch):
    def stop(record):
        if record.getMessage().startswith("Epoch 1/2"):
            raise KeyboardInterrupt
        return True

    def run(store):
        return by_label(compare(store, ["pop", "stmo"], epochs=2, settings=TINY))["stmo"].test

    unbroken = run(shutil.copytree(out, tmp_path / "unbroken"))
    caplog.set_level(logging.INFO, "mgmi")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(logging.getLogger("mgmi"), "filters", [stop])
        run(out)
    assert not interrupted(out, None), "mgmi fit --resume must leave it alone"

    assert run(out) == unbroken
    assert {"Reusing 1 of 2 runs.", "Resuming after epoch 1."} <= set(caplog.messages)
    assert len(list((out / "runs").iterdir())) == 2


def test_two_at_once_share_the_runs(out):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(compare, [out] * 2, [["pop", "s-pop", "sknn", "stan"]] * 2)
    assert first.results == second.results
    assert len(list((out / "runs").iterdir())) == 4
    assert len(saved_comparisons(out)) == 1


def test_a_run_that_another_holds_is_waited_for_and_then_taken_over(out, monkeypatch):
    folder = out / "runs" / compare(out, ["pop"]).results[0].runs[0]
    (folder / "run.json").unlink()
    holder, while_waiting = locked(folder), []

    def let_go(seconds):
        while_waiting.extend(run.record.model for run in finished_runs(out))
        holder.__exit__(None, None, None)

    holder.__enter__()
    monkeypatch.setattr("mgmi.model.experiments.reuse.sleep", let_go)
    assert len(compare(out, ["pop", "s-pop"]).results) == 2
    assert while_waiting == ["s-pop"]


def test_damaged_ranks_are_refused(out):
    runs = [result.runs[0] for result in compare(out, ["pop", "s-pop"]).results]
    first, second = (out / "runs" / run / "test_ranks.parquet" for run in runs)
    for content in (second.read_bytes(), second.read_bytes()[:100]):
        first.write_bytes(content)
        with pytest.raises(InputError, match=r"test_ranks\.parquet is damaged"):
            compare(out, ["pop", "s-pop"])


def test_the_papers_figures_stand_beside_ours_under_its_protocol(sample_log, tmp_path):
    store = etl.build("cosmetics", sample_log, tmp_path / "out", protocol="cohhn")
    comparison = compare(store.path, ["pop", "s-pop"])
    assert by_label(comparison)["s-pop"].published["P@20"] == 38.43
    assert not by_label(comparison)["pop"].published
    assert "the data are not the same" in comparison.notes[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["pop", "nope"]}, 'no model "nope"'),
        ({"seeds": 0}, "from 1 to"),
        ({"settings": {"dimm": 3}}, 'no setting "dimm"'),
        ({"settings": {"narm.dim": 3}}, "none of the compared models"),
        ({"models": ["pop", "stamp"], "settings": {"dim": 0}}, "dim=0"),
        ({"rerank": True, "recipe": "paper"}, "no re-ranker"),
        ({"ablate": "pop"}, "These models have: mgmi"),
        ({"ablate": "stmp", "settings": {"last_click": False}}, "no variant can differ"),
        ({"ablate": "mgmi", "sweep": ("heads", [2, 4])}, "one at a time"),
        ({"additions": True}, "Add --ablate"),
        ({"sweep": ("heads", [2, 7])}, "must divide"),
        ({"sweep": ("kappa", ["0.01", "1e-2"])}, "two or more values"),
        ({"sweep": ("epochs", [1, 2]), "epochs": 3}, "both set and swept"),
        ({"sweep": ("price_levels", [5, "many"])}, "whole number"),
        ({"sweep": ("price_levels", [5, 0])}, "from 1 to"),
        ({"sweep": ("price_levels", [5, 9]), "models": ["sknn"]}, "sknn reads no prices"),
        ({"sweep": ("dim", [8, 16]), "models": ["stamp", "narm"]}, "one model"),
    ],
)
def test_bad_options_are_refused_before_anything_is_fitted(out, options, message):
    before = set(out.iterdir())
    with pytest.raises(InputError, match=message):
        compare(out, **options)
    assert set(out.iterdir()) == before


def test_a_store_without_the_needed_split_is_refused(tmp_path):
    no_test = etl.build("events", plain_log(50), tmp_path / "a", split="80/20/0")
    no_valid = etl.build("events", plain_log(50), tmp_path / "b", split="80/0/20")
    with pytest.raises(InputError, match="test split"):
        compare(no_test.path, ["pop"])
    with pytest.raises(InputError, match="valid split"):
        compare(no_valid.path, ablate="stamp")
    assert compare(no_valid.path, ["pop"]).results[0].valid == {"targets": 0}


def test_saved_comparisons_are_read_without_torch(out):
    compare(out, ["pop"])
    (out / "comparisons" / "broken.json").write_text("{")
    script = (
        "import sys, pathlib; "
        "from mgmi.model.experiments.comparison import saved_comparisons as read; "
        "print(len(read(pathlib.Path(sys.argv[1]))), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, out]).split() == [b"1", b"False"]
