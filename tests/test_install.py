"""What a user installs: a wheel of the tracked files, far from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[1]
PACKAGES = ("api", "cli", "etl", "features", "model")
OFFLINE_JOB = """
import os, runpy, shlex, sys

def refuse_the_network(event, details):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        print(event, details, file=sys.stderr, flush=True)
        os._exit(9)  # An exception could be caught.

sys.addaudithook(refuse_the_network)
for line in sys.argv[1:]:
    sys.argv[1:] = shlex.split(line)
    try:
        runpy.run_module("mgmi.cli", run_name="__main__")
    except SystemExit as ended:
        assert not ended.code, line
print(sys.modules["mgmi.cli"].__file__)
"""


def run(*command, **options):
    ended = subprocess.run(command, capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.fixture(scope="module")
def tracked():
    return [Path(name) for name in run("git", "ls-files", cwd=ROOT).splitlines()]


@pytest.fixture(scope="module")
def site(tracked, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    source, site = folder / "source", folder / "site"
    for path in (path for path in tracked if path.parts[0] != ".links"):
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, source / path)
    pip, alone = [sys.executable, "-m", "pip"], ["--no-deps", "--no-index"]
    run(*pip, "wheel", *alone, "--no-build-isolation", "--wheel-dir", folder, source)
    run(*pip, "install", *alone, "--no-compile", "--target", site, *folder.glob("mgmi-*.whl"))
    shutil.rmtree(source)
    return site


def test_the_wheel_holds_the_packages_and_nothing_else(site, tracked):
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "mgmi"}
    assert [path.name for path in (site / "bin").iterdir()] == ["mgmi"]
    files = [path.relative_to(site / "mgmi") for path in site.glob("mgmi/**/*") if path.is_file()]
    installed = {path for path in files if "__pycache__" not in path.parts}
    sources = [path for path in tracked if path.parts[0] in PACKAGES]
    assert installed == {Path(str(path).removeprefix("api/")) for path in sources}


def test_the_main_job_runs_offline(site, tmp_path):
    """With -S, the libraries are found and the checkout's editable install is not."""
    lines = [
        "sample raw --events=5000",
        "etl cosmetics raw out",
        "sql out 'select count(*) from clicks'",
        "fit out --epochs=1",
        "recommend out 5773203 5773353 --json",
        "report out",
    ]
    path = {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}
    printed = run(
        sys.executable, "-S", "-c", OFFLINE_JOB, *lines, cwd=tmp_path, env=os.environ | path
    )
    assert Path(printed.splitlines()[-1]).is_relative_to(site)
    assert printed.count('"rank"') == 20
    assert "<svg" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_every_library_that_is_imported_is_declared(tracked):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [needs for name, needs in project["optional-dependencies"].items() if name != "dev"]
    declared = {need.partition(">=")[0] for need in chain(project["dependencies"], *extras)}
    sources = [path for path in tracked if path.parts[0] in PACKAGES and path.suffix == ".py"]
    code = "".join((ROOT / path).read_text("utf-8") for path in sources)
    imported = {
        a or b for a, b in re.findall(r"(?m)^ *(?:import (\w+)|from (\w+)\S* import)", code)
    }
    owners = packages_distributions()
    libraries = imported - sys.stdlib_module_names - {"mgmi"}
    libraries |= {"tzdata", "httptools", "uvloop"}  # zoneinfo and uvicorn load them.
    assert {owners[name][0].lower().replace("_", "-") for name in libraries} == declared
