"""What `import mgmi` gives, and the paths that the manual of 0.1.0 shows."""

import inspect
import re
import subprocess
import sys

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


@pytest.mark.parametrize(
    "name",
    [
        "compare",
        "tune",
        "fit_tags",
        "compare_tags",
        "signal_table",
        "fit",
        "evaluate",
        "export",
        "recommend_users",
    ],
)
def test_a_function_documents_its_arguments_and_result(name):
    function = getattr(mgmi, name)
    arguments, _ = inspect.getdoc(function).split("Args:")[1].split("Returns:")
    assert re.findall(r"(?m)^    (\w+):", arguments) == list(inspect.signature(function).parameters)
