"""`mgmi sample`, `etl`, `info` and `sql`."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mgmi.cli.commands.sql import prompt
from mgmi.features.errors import InputError


def test_a_sample_goes_through_without_torch(tmp_path):
    code = """
import sys
from mgmi.cli.main import app
for line in ["sample raw --events 9000", "etl cosmetics raw out", "info out", "sql out values(1)"]:
    app(line.split(), standalone_mode=False)
assert "torch" not in sys.modules
"""
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "9,000" in result.stdout and "repeat targets" in result.stdout


def test_flags_reach_the_build_and_the_paper_stands_beside_it(mgmi, sample_log, tmp_path):
    flags = ["--protocol", "cohhn", "--events", "cart", "--events", "purchase", "--json"]
    built = json.loads(mgmi("etl", "cosmetics", sample_log, tmp_path / "out", *flags))
    assert built["events"] + sum(built["dropped"].values()) == built["rows_read"] == 80_000
    info = json.loads(mgmi("info", tmp_path / "out", "--json"))
    assert info["paper"]["sessions"] == {"ours": built["sessions"], "paper": 156_922}


def test_sql_formats(mgmi, sample_store):
    query = "FROM events SELECT text: '=A1', list: [1, 2], x: 'nan'::DOUBLE, n: max(session_num)"
    last = len(sample_store.sessions) - 1
    assert json.loads(mgmi("sql", sample_store.path, query, "--format", "json")) == [
        {"text": "=A1", "list": [1, 2], "x": None, "n": last}
    ]
    csv = mgmi("sql", sample_store.path, "--format", "csv", stdin=query)
    assert csv == f'text,list,x,n\n\'=A1,"[1, 2]",NaN,{last}\n'
    assert str(last) in mgmi("sql", sample_store.path, query)
    with pytest.raises(InputError, match="nowhere"):
        mgmi("sql", sample_store.path, "FROM nowhere")


def test_the_prompt_joins_lines_and_outlives_an_error(monkeypatch, capsys):
    lines, queries = iter(["bad;", "SELECT", "1;", "quit"]), []

    def run(query):
        queries.append(query)
        if "bad" in query:
            raise InputError("no good")

    monkeypatch.setattr("builtins.input", lambda _: next(lines))
    prompt(run)
    assert queries == ["bad;\n", "SELECT\n1;\n"] and "no good" in capsys.readouterr().err


def test_ctrl_c_stops_an_endless_query(sample_store):
    queries = "SELECT 1; SELECT sum(hash(i)) FROM range(10000000000000) t(i)"
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "mgmi.cli", "sql", sample_store.path, queries],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert b"Traceback" not in process.communicate(timeout=60)[0]
            assert process.returncode == 130
        finally:
            process.kill()


def test_ctrl_c_that_duckdb_has_noticed_ends_quietly(command, monkeypatch):
    def build(*arguments, **options):
        raise RuntimeError("Query interrupted")

    monkeypatch.setattr("mgmi.etl.build", build)
    assert command("etl", "events", "raw", "out", code=130) == ("", "")


def test_a_build_says_how_it_read_the_log(command):
    rows = [f"v,{item},2025-02-03 10:0{n}+01:00" for n, item in enumerate("abbcccd")]
    Path("log.csv").write_text("\n".join(["Visit,Product ID,created_at", *rows]))
    assert command("etl", "events", "log.csv", "out", "--session=visit").out.splitlines()[2:5] == [
        "columns: session = Visit, item = Product ID, time = created_at",
        "times:   2025-02-03 09:00:00 to 2025-02-03 09:06:00 UTC",
        'items:   such as "c", "b", "a"',
    ]
