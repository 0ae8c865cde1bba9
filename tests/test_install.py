"""What a user installs: the tracked files, as a wheel or by a git URL, far from the checkout."""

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

import httpx
import pytest

import mgmi

pytestmark = pytest.mark.slow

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
def sites(tracked, tmp_path_factory):
    """The package installed from a wheel, and from a git URL. Its source is then deleted."""
    folder = tmp_path_factory.mktemp("install")
    source = folder / "source"
    for path in tracked:
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, source / path, follow_symlinks=False)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        run(*git, *words)
    pip, alone = [sys.executable, "-m", "pip"], ["--no-deps", "--no-index", "--no-build-isolation"]
    run(*pip, "wheel", *alone, "--wheel-dir", folder, source)
    origins = {"wheel": next(folder.glob("mgmi-*.whl")), "git": f"git+{source.as_uri()}"}
    for name, origin in origins.items():
        run(*pip, "install", *alone, "--no-compile", "--target", folder / name, origin)
    shutil.rmtree(source)
    return {name: folder / name for name in origins}


@pytest.fixture(params=["wheel", "git"])
def site(sites, request):
    return sites[request.param]


def test_it_installs_the_packages_and_nothing_else(site, tracked):
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "mgmi"}
    assert [path.name for path in (site / "bin").iterdir()] == ["mgmi"]
    files = [path.relative_to(site / "mgmi") for path in site.glob("mgmi/**/*") if path.is_file()]
    installed = {path for path in files if "__pycache__" not in path.parts}
    sources = [path for path in tracked if path.parts[0] in PACKAGES]
    assert installed == {Path(str(path).removeprefix("api/")) for path in sources}


def test_the_main_job_and_an_update_run_offline_and_are_served(site, tmp_path):
    """With -S, the libraries are found and the checkout's editable install is not."""
    header, *rows = mgmi.sample(tmp_path / "raw", 5000).read_text("utf-8").splitlines(True)
    for name, part in {"first": rows[:4000], "second": rows[4000:]}.items():
        (tmp_path / f"{name}.csv").write_text("".join([header, *part]), "utf-8")
    lines = [
        "etl cosmetics first.csv out",
        "sql out 'select count(*) from clicks'",
        "fit out --epochs=1",
        "recommend out 5773203 5773353 --json",
        "report out",
        "update out second.csv",
    ]
    path = {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}
    python, outside = [sys.executable, "-S"], {"cwd": tmp_path, "env": os.environ | path}
    printed = run(*python, "-c", OFFLINE_JOB, *lines, **outside)
    assert Path(printed.splitlines()[-1]).is_relative_to(site)
    assert printed.count('"rank"') == 20
    assert "<svg" in (tmp_path / "out" / "report.html").read_text("utf-8")

    [updated] = (tmp_path / "out" / "runs").glob("mgmi-*")
    serve = [*python, site / "bin" / "mgmi", "serve", updated, "--port=0", "--workers=1"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True, **outside) as server:
        try:
            url = next(filter(None, (re.search(r"http://\S+", line) for line in server.stderr)))[0]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                answer = client.post("/recommend", json={"items": ["5773203"], "k": 5}).json()
                assert (answer["run"], len(answer["recommendations"])) == (updated.name, 5)
                assert "/recommend" in client.get("/docs").text
        finally:
            server.terminate()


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
