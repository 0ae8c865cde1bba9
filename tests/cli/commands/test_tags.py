import json
import subprocess
import sys

import pytest

ROWS = [
    f"fan{user},{genre}{item},{genre} {word}\n"
    for user, genre in enumerate(["jazz", "folk"] * 3)
    for item in range(user, user + 6)
    for word in ("old", "[new]")
]


def test_from_rows_to_recommendations(command, tmp_path):
    (tmp_path / "rows.csv").write_text("who,what,label\n" + "".join(ROWS))
    fitted = command(
        "tags", "fit", "rows.csv", "out", "--user=who", "--item=what", "--tag=label"
    ).out
    assert "popularity" in fitted and "no communities" in fitted
    assert "jazz [new], jazz old" in command("tags", "show", "out").out
    assert "jazz [new], jazz old" in command("tags", "recommend", "out", "fan0").out
    rows = json.loads(command("tags", "recommend", "out", "fan0", "--json", "-k", "2").out)
    assert [(row["rank"], row["item_id"]) for row in rows] == [(1, "jazz6"), (2, "jazz7")]
    compared = command("tags", "compare", "out", "--seeds", "1").out
    assert all(compared.count(name) == 2 for name in ["infomap", "walktrap", "label-propagation"])
    query = "SELECT share, tags FROM user_profiles JOIN communities USING (community_num)"
    profiles = json.loads(command("sql", "out", query, "--format", "json").out)
    assert profiles == [{"share": pytest.approx(1), "tags": 2}] * 6
    assert (
        'no taggings by the user "nobody"'
        in command("tags", "recommend", "out", "nobody", code=2).err
    )
    assert (
        "Choose from: louvain" in command("tags", "compare", "out", "--methods", "best", code=2).err
    )


def test_one_row_is_enough(command, tmp_path):
    (tmp_path / "rows.csv").write_text("user,item,tag\nann,x,jazz\n")
    fitted = json.loads(command("tags", "fit", "rows.csv", "out", "--json").out)
    assert fitted["test"] == {"users": 0, "targets": 0}
    assert fitted["graph"]["modularity"] is None
    assert json.loads(command("tags", "recommend", "out", "ann", "--json").out) == []
    assert "leiden" in command("tags", "compare", "out", "--seeds", "1").out


def test_tags_need_no_torch():
    code = "import sys, mgmi.etl.inputs.taggings, mgmi.model.tags.fit\n"
    code += "assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
