import json
import subprocess
import sys

import pytest

from mgmi.cli.main import main

ROWS = [
    f"fan{user},{genre}{item},{genre} {word}\n"
    for user, genre in enumerate(["jazz", "folk"] * 3)
    for item in range(user, user + 6)
    for word in ("old", "[new]")
]


@pytest.fixture
def mgmi(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.Logger.addHandler", lambda *_: None)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["mgmi", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return printed.err if code else printed.out

    return run


def test_from_rows_to_recommendations(mgmi, tmp_path):
    (tmp_path / "rows.csv").write_text("who,what,label\n" + "".join(ROWS))
    fitted = mgmi("tags", "fit", "rows.csv", "out", "--user=who", "--item=what", "--tag=label")
    assert "popularity" in fitted and "no communities" in fitted
    assert "jazz [new], jazz old" in mgmi("tags", "show", "out")
    assert "jazz [new], jazz old" in mgmi("tags", "recommend", "out", "fan0")
    rows = json.loads(mgmi("tags", "recommend", "out", "fan0", "--json", "-k", "2"))
    assert [(row["rank"], row["item_id"]) for row in rows] == [(1, "jazz6"), (2, "jazz7")]
    compared = mgmi("tags", "compare", "out", "--seeds", "1")
    assert all(compared.count(name) == 2 for name in ["infomap", "walktrap", "label-propagation"])
    query = "SELECT share, tags FROM user_profiles JOIN communities USING (community_num)"
    profiles = json.loads(mgmi("sql", "out", query, "--format", "json"))
    assert profiles == [{"share": pytest.approx(1), "tags": 2}] * 6
    assert 'no taggings by the user "nobody"' in mgmi("tags", "recommend", "out", "nobody", code=2)
    assert "Choose from: louvain" in mgmi("tags", "compare", "out", "--methods", "best", code=2)


def test_one_row_is_enough(mgmi, tmp_path):
    (tmp_path / "rows.csv").write_text("user,item,tag\nann,x,jazz\n")
    fitted = json.loads(mgmi("tags", "fit", "rows.csv", "out", "--json"))
    assert fitted["test"] == {"users": 0, "targets": 0}
    assert fitted["graph"]["modularity"] is None
    assert json.loads(mgmi("tags", "recommend", "out", "ann", "--json")) == []
    assert "leiden" in mgmi("tags", "compare", "out", "--seeds", "1")


def test_tags_need_no_torch():
    code = "import sys, mgmi.etl.tags, mgmi.model.tag_fitting; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
