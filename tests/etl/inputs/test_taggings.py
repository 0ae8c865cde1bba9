from datetime import datetime

import polars as pl
import pytest

from mgmi.etl import read_tags
from mgmi.features.errors import InputError


def write(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def test_case_and_spacing_make_no_new_tag():
    tags = ["Hip Hop", "Hip Hop", " hip\u00a0 HOP", "hiphop", "hip-hop", "1 12", "11 2"]
    rows = pl.DataFrame({"user": range(len(tags)), "item": "x", "tag": tags})
    found = read_tags(rows).rows.sort("user_id")["tag"].to_list()
    assert found == [*["hip hop"] * 4, "hip-hop", "1 12", "11 2"]


def test_the_commonest_spelling_is_counted_over_all_cases():
    tags = ["Hip Hop", "hip hop", "HIP HOP", "hiphop", "hiphop"]
    rows = pl.DataFrame({"user": range(len(tags)), "resource": "x", "tag": tags})
    assert set(read_tags(rows).rows["tag"]) == {"hip hop"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"user": 1, "item": 2, "tag": ["a", "b", "A"]}\n{"user": 1, "item": 3}\n'),
        ("a.csv", "user,item,tag\n1,2,a | b|A\n1,3,\n"),
    ],
)
def test_a_list_of_tags_is_not_one_tag(tmp_path, name, text):
    log = read_tags(write(tmp_path / name, text))
    assert sorted(log.rows["tag"]) == ["a", "b"]
    assert log.dropped == {"no tag": 1, "repeated tagging": 1}


def test_every_row_is_kept_or_counted(tmp_path):
    text = (
        "Who;What;Tag;When\n007;a;Jazz;2020-02-01\n007;a;jazz;2020-01-01\n7;a;jazz;\n"
        ";a;jazz;2020-01-01\n7;NULL;jazz;2020-01-01\n7;a;\u00a0;2020-01-01\n"
    )
    log = read_tags(write(tmp_path / "a.csv", text), user="who", item="what", time="when")
    assert log.rows.sort("user_id").rows() == [
        ("007", "a", "jazz", datetime(2020, 1, 1)),
        ("7", "a", "jazz", None),
    ]
    assert log.dropped == {"no user": 1, "no resource": 1, "no tag": 1, "repeated tagging": 1}


@pytest.mark.parametrize("named", [False, True])
def test_names_come_from_a_second_file(tmp_path, named):
    rows = (
        "userID\titemID\ttagID\tday\tmonth\tyear\r\n1\t5\t1\t2\t3\t2009\r\n1\t5\t9\t2\t3\t2009\r\n"
    )
    write(tmp_path / "rows.dat", rows)
    names = write(tmp_path / "names.dat", "tagID\ttagValue\r\n1\tFrançais\r\n", "latin-1")
    log = read_tags(
        tmp_path, time="year,month,day", encoding="latin-1", tag_names=names if named else None
    )
    day = datetime(2009, 3, 2)
    assert log.rows.sort("tag").rows() == [("1", "5", "#9", day), ("1", "5", "français", day)]


@pytest.mark.parametrize("names", ["tag_id,tag\n3,jazz", "id,tag\n3,jazz", "name,id\njazz,3"])
def test_the_column_of_ids_is_found_beside_the_names(tmp_path, names):
    rows = write(tmp_path / "rows.csv", "user,item,tag_id\n1,2,3\n")
    log = read_tags(rows, tag_names=write(tmp_path / "names.csv", names))
    assert log.rows["tag"].to_list() == ["jazz"]


@pytest.mark.parametrize(
    ("rows", "names", "message"),
    [
        ("user,item,label\n1,2,3\n", "", 'no column "tag".*--tag'),
        ("user,item,tag\n", "", "no rows"),
        ("user,item,tag\n1,2,\n", "", "no tag: 1"),
        ("user,item,tag,time\n1,2,3,soon\n", "", "unreadable time: 1, first 'soon'"),
        ("user,item,tag\n1,2,3\n", "id,name\n3,a\n3,b\n", "two names"),
        ("user,item,tag\n1,2,3\n", "id,name\n4,a\n", "names none of the tags"),
        ("user,item,tag\n1,2,3\n", "id,name,uses\n3,a,1\n", "has 3 columns"),
        ("user,item,tag\n1,2,3\n1,2,4\n", "3,a\n4,b\n", "Add a header"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, rows, names, message):
    glossary = write(tmp_path / "names.csv", names) if names else None
    with pytest.raises(InputError, match=message):
        read_tags(write(tmp_path / "rows.csv", rows), tag_names=glossary)
