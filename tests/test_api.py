"""What `import mgmi` gives, and the paths that the manual of 0.1.0 shows."""

import inspect
import re
import subprocess
import sys
from annotationlib import Format
from operator import attrgetter

import polars as pl
import pytest

import mgmi

NAMES = """
build Store fit evaluate compare tune Recommender export recommend_file serve write_report
read_tags fit_tags compare_tags TagStore TagRecommender InputError __version__
""".split()  # noqa: SIM905

PATHS_OF_0_1 = {
    "mgmi.etl": "build read_tags",
    "mgmi.features": "Store",
    "mgmi.features.errors": "InputError",
    "mgmi.features.signal_table": "signal_table",
    "mgmi.features.tag_store": "TagStore",
    "mgmi.model": "fit evaluate compare tune export Recommender fit_tags compare_tags "
    "TagRecommender",
    "mgmi.cli.bulk": "recommend_file",
    "mgmi.cli.server": "serve",
    "mgmi.cli.reporting.writing": "write_report",
}
MEMBERS_OF_0_1 = {
    "Store": "open sql connect history sessions events items with_price_levels",
    "Recommender": "load recommend recommend_many",
    "TagStore": "open table",
    "TagRecommender": "load recommend",
}


def test_it_is_lazy_and_every_documented_path_is_reached_from_it():
    paths = [f"{module}.{name}" for module, names in PATHS_OF_0_1.items() for name in names.split()]
    code = f"""
import sys, mgmi
assert set({NAMES}) <= set(dir(mgmi))
mgmi.etl, mgmi.features, mgmi.model, mgmi.cli, mgmi.InputError, mgmi.__version__
assert not {{"torch", "numba", "numpy", "polars", "duckdb", "pydantic"}} & set(sys.modules)
mgmi.build, mgmi.Store, mgmi.Run, mgmi.read_tags
assert "torch" not in sys.modules
{", ".join(paths)}, mgmi.cli.server.create_app
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_paths_of_the_first_release_lead_to_the_same_things():
    for module, names in PATHS_OF_0_1.items():
        for name in names.split():
            exec(f"from {module} import {name}", found := {})
            assert found[name] is getattr(mgmi, name)
    for owner, names in MEMBERS_OF_0_1.items():
        assert set(names.split()) <= set(dir(getattr(mgmi, owner)))


FUNCTIONS = [name for name in dir(mgmi) if inspect.isfunction(getattr(mgmi, name))]
METHODS = """
Store.open Store.sql Store.history Store.with_price_levels Run.open
TagStore.open TagStore.table TagRecommender.load TagRecommender.recommend Recommender.recommend
""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", FUNCTIONS + METHODS)
def test_a_function_documents_its_arguments_and_result(name):
    function = attrgetter(name)(mgmi)
    signature = inspect.signature(function, annotation_format=Format.STRING)
    sections = re.findall(r"(?ms)^(\w+):\n(.*?)(?=^\S|\Z)", inspect.getdoc(function))
    documented = re.findall(r"(?m)^    \**(\w+):", dict(sections)["Args"])
    assert documented == [each for each in signature.parameters if each != "self"]
    assert "Returns" in dict(sections) or signature.return_annotation == "None"


@pytest.mark.parametrize("convert", [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_pandas_and_arrow_go_wherever_polars_does(convert, recommender, shop, tmp_path):
    log = pl.DataFrame({"session_id": [n // 2 for n in range(40)], "item_id": [1, 2, 3, 4] * 10})
    catalog = pl.DataFrame({"item_id": [1, 2, 3, 4], "title": [*"abcd"], "price": [1.5] * 4})
    store = mgmi.build("events", convert(log), tmp_path / "out", catalog=convert(catalog))
    assert store.items.sort("item_id")["title"].to_list() == [*"abcd"]
    assert store.sessions["items"].to_list() == [["1", "2"], ["3", "4"]] * 10
    sessions = shop.sessions.select("session_id", "items").head(3)
    many = recommender.recommend_many
    assert many(convert(sessions)).equals(many(sessions))
    taggings = pl.DataFrame({"user": ["a", "b"], "item": [1, 2], "tag": ["x", "y"]})
    rows = mgmi.read_tags(convert(taggings)).rows.rows()
    assert sorted(rows) == [("a", "1", "x", None), ("b", "2", "y", None)]
