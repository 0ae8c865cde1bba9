import csv
import io
import json
import shlex
import shutil

import pytest
from markdown_it import MarkdownIt

from mgmi.cli.render.comparison_tables import as_csv, remarks, tables_of
from mgmi.cli.render.markup import latex, markdown
from mgmi.model import compare
from mgmi.model.experiments.comparison import saved_comparisons


@pytest.fixture(scope="module")
def out(sample_store, tmp_path_factory):
    return shutil.copytree(sample_store.path, tmp_path_factory.mktemp("a b") / "it's")


def with_first(comparison, **changes):
    first, *others = comparison.results
    return comparison.model_copy(update={"results": [first.model_copy(update=changes), *others]})


def test_every_format_holds_the_figures_and_the_protocol(mgmi, out):
    command = ["compare", out, "--models", "sknn", "--sweep", "neighbours=5, 50"]
    printed = json.loads(mgmi(*command, "--json"))
    best = printed["results"][0]
    assert printed == saved_comparisons(out)[-1].model_dump(mode="json")

    row = next(csv.DictReader(io.StringIO(mgmi(*command, "--format", "csv"))))
    assert (row["label"], row["protocol"]) == ("neighbours=50", "time")
    assert float(row["by_length.2.P@20"]) == best["test"]["by_length"]["2"]["P@20"]
    assert row["differences.P@20.verdict"] == "clear gain"

    for form, sign in {"table": "±", "markdown": "±", "latex": r"$\pm$"}.items():
        text = mgmi(*command, "--format", form)
        assert f"{best['test']['NDCG@20']:.2f} {sign}{best['margins']['NDCG@20']:.2f}" in text
        assert f"{best['valid']['P@20']:.2f}" in text
        assert text.count("(time protocol)") == 6


def test_users_text_stays_text(out):
    label = r"=a|b_c_ *d* <i>&amp; [e](f) `g` \input{h} 5% $#^~"
    comparison = with_first(compare(out, ["pop"]), label=label)
    tables = tables_of(comparison)

    assert next(csv.DictReader(io.StringIO(as_csv(comparison))))["label"] == "'" + label
    tokens = MarkdownIt().enable("table").parse(markdown(tables[:1], [label]))
    plain = [token.children[0].content for token in tokens if len(token.children or ()) == 1]
    assert plain.count(label) == 2
    assert (
        r"=a\textbar{}b\_c\_ {*}d{*} \textless{}i\textgreater{}\&amp; {[}e](f) `g` "
        r"\textbackslash{}input\{h\} 5\% \$\#\textasciicircum{}\textasciitilde{} & "
    ) in latex(tables, [])


def test_every_row_says_whether_it_is_reranked(out):
    comparison = with_first(compare(out, ["pop", "s-pop"]), reranked_runs=1)
    assert "without re-rankers" in remarks(comparison)[0]
    for table in tables_of(comparison.model_copy(update={"rerank": True})):
        assert [row[0] for row in table.rows] == ["s-pop, re-ranked", "pop, not re-ranked"]


def test_published_figures_get_a_table(out):
    comparison = with_first(compare(out, ["pop", "s-pop"]), published={"P@20": 38.43})
    [table] = [table for table in tables_of(comparison) if "paper" in table.title]
    assert table.rows == [["s-pop", f"{comparison.results[0].test['P@20']:.2f} / 38.43"]]


def test_the_line_that_tune_prints_fits_its_best_trial(mgmi, out):
    command = ["tune", out, "--model", "stmo", "--trials", 3, "--seed", 5, "--epochs", 1]
    command += ["--set", "dim=8", "--set", "min_steps=4"]
    program, *words = shlex.split(mgmi(*command).splitlines()[-1])
    trials = json.loads(mgmi(*command, "--json"))["trials"]
    best = max((trial["valid"] for trial in trials), key=lambda s: s["P@20"] + s["MRR@20"])
    assert program == "mgmi"
    assert json.loads(mgmi(*words, "--no-rerank", "--json"))["valid"] == best
