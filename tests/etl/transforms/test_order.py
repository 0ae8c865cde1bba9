"""The order of events, their times, and the split."""

import random
from datetime import datetime

import numpy as np
import pytest

from mgmi.features.errors import InputError

HEADER = "session_id,item_id,time\n"


def orders(store):
    return ["".join(items) for items in store.sessions["items"]]


def test_each_file_that_is_newest_first_is_read_from_the_bottom(built):
    def rows(session):
        return [
            f"{session},{item},2025-02-0{session} 10:0{n // 2}\n" for n, item in enumerate("dacb")
        ]

    files = {"1.csv": HEADER + "".join(rows(1)), "2.csv": HEADER + "".join(rows(2)[::-1])}
    assert orders(built(files)) == ["dacb", "dacb"]
    assert orders(built(files, ties="file")) == ["dacb", "adbc"]


def test_newest_sessions_first_leave_the_order_within_them(built):
    rows = [
        f"{s},{i},2025-02-0{s} 10:0{n // 2}\n" for s in (5, 4, 3, 2) for n, i in enumerate("bac")
    ]
    assert orders(built(HEADER + "".join(rows))) == ["bac"] * 4


def test_newest_rows_first_leave_the_order_of_their_lists(built):
    rows = [f'{s},"[""b"", ""a"", ""c""]",2025-02-0{s} 10:00\n' for s in (5, 4, 3, 2)]
    assert orders(built(HEADER + "6,[],2025-02-06 10:00\n" + "".join(rows))) == ["bac"] * 4


CLOCKS = {
    "time,timestamp": ["2025-02-03 09:00,1738573230", "2025-02-03 09:00,1738573210"],
    "date,viewed_at": ["2025-02-03,2025-02-03T09:00:30Z", "2025-02-03,2025-02-03T09:00:10Z"],
    "date,time": ["2025-02-03,09:00:30", "2025-02-03,09:00:10"],
    "time,signup_time": ["2025-02-03 09:00:30,1600000000.5", "2025-02-03 09:00:10,1600000001.7"],
}


@pytest.mark.parametrize("names", CLOCKS)
def test_the_finest_time_of_the_events_wins(built, names):
    late, early = CLOCKS[names]
    store = built(f"session_id,item_id,{names}\n1,b,{late}\n1,a,{early}\n")
    assert orders(store) == ["ab"]
    assert store.manifest.reading.first_time == "2025-02-03 09:00:10"


@pytest.mark.parametrize(
    ("date", "clocks"), [("20250203", (90000, 100100)), ("2025-02-03", (900, 1001))]
)
def test_a_clock_of_digits_is_refused_with_advice_that_works(built, date, clocks):
    text = "session_id,item_id,date,time\n" + "".join(f"1,a,{date},{clock}\n" for clock in clocks)
    with pytest.raises(InputError, match="--time date,time"):
        built(text)
    times = built(text, time="date,time").events["time"].to_list()
    assert times == [datetime(2025, 2, 3, 9), datetime(2025, 2, 3, 10, 1)]


def test_small_numbers_only_order_a_session(built):
    text = HEADER + "".join(f"{s},c,10\n{s},a,{9 - s}\n" for s in range(4))
    store = built(text, split="50/25/25")
    assert orders(store) == ["ac"] * 4 and not store.manifest.has_times
    assert store.sessions["session_id"].to_list() == list("0123")
    with pytest.raises(InputError, match="--time-format s"):
        built(text, user="session_id")
    with pytest.raises(InputError, match="unreadable time: 1, first '0'"):
        built(HEADER + "1,a,1738573230\n1,b,0\n")


@pytest.mark.parametrize(
    ("text", "options", "hour"),
    [
        ("2025-02-03 09:00:00 PST", {"time_zone": "Europe/Berlin"}, 17),
        ("3 Feb 2025 9:00 AM CST", {"time_zone": "America/Chicago"}, 15),
        ("2025-02-03 09:00 CST", {"time_zone": "Asia/Shanghai"}, 1),
        ("Mon Feb 03 09:00:00 EST 2025", {"time_format": "%a %b %d %H:%M:%S %Z %Y"}, 14),
        ("2025-02-03T09:00Z", {"time_format": "%Y-%m-%dT%H:%MZ", "time_zone": "Asia/Tokyo"}, 9),
        ("2025-02-03 09:00:00 MEZ", {}, 8),
        ("2025-02-03 09:00:00 SGT", {"time_zone": "Asia/Singapore"}, 1),
        ("2025-02-03 09:00:00 GMT", {"time_zone": "Asia/Tokyo"}, 9),
    ],
)
def test_a_named_zone_is_read_as_it_is_meant(built, text, options, hour):
    store = built(f"{HEADER}1,a,{text}\n1,b,{text}\n", **options)
    assert store.events["time"][0] == datetime(2025, 2, 3, hour)


def test_an_abbreviation_with_several_meanings_is_refused(built):
    with pytest.raises(InputError, match=r'"IST".*--time-zone'):
        built(HEADER + "1,a,2025-02-03 09:00:00 IST\n")


def test_the_hour_that_repeats_in_autumn_cuts_no_session(built):
    clocks = {"1": ["01:50", "02:10"], "2": ["02:40", "02:55", "02:05"], "3": ["02:50", "03:10"]}
    rows = [f"{u},{'abc'[n]},2024-10-27 {at}\n" for u in clocks for n, at in enumerate(clocks[u])]
    store = built(HEADER + "".join(rows), user="session_id", time_zone="Europe/Berlin")
    assert orders(store) == ["ab", "abc", "ab"]
    assert store.sessions["started_at"].dt.strftime("%R").to_list() == ["23:50", "00:40", "01:50"]


@pytest.mark.parametrize(("lengths", "every"), [((2, 12), 4), ((40, 60), 20)])
def test_sessions_sorted_among_others_do_not_teach_that_order(built, lengths, every):
    rng = random.Random(0)
    sessions = [rng.sample(range(150), rng.randint(*lengths)) for _ in range(400)]
    sessions[::every] = map(sorted, sessions[::every])
    rows = [f"{s},{item},2025-02-03\n" for s, items in enumerate(sessions) for item in items]
    ours = [list(map(int, items)) for items in built(HEADER + "".join(rows)).sessions["items"]]
    rising = np.concatenate([np.diff(items) > 0 for items in ours[::every]])
    assert 0.42 < rising.mean() < 0.58
    long = [n for n, items in enumerate(sessions) if n % every and len(items) > 7]
    assert all(ours[n] == sessions[n] for n in long)


def test_whole_days_leave_a_day_for_validation(built):
    rows = [f"{s},{item},2025-02-0{1 + s // 5}\n" for s in range(15) for item in "ab"]
    store = built(HEADER + "".join(rows), split="80/10/10")
    assert store.sessions["split"].to_list() == ["train"] * 5 + ["valid"] * 5 + ["test"] * 5


def test_a_split_that_came_with_the_data_is_called_given(built):
    header = "session_id,item_id\n"
    files = {"shop_test.csv": header + "1,a\n1,b\n", "train/part-0.csv": header + "2,b\n2,a\n"}
    store = built(files, split="80/10/10")
    assert store.manifest.protocol == "given"
    assert store.sessions["session_id", "split"].rows() == [("2", "train"), ("1", "test")]
    assert built(files).manifest.protocol == "time"
    with pytest.raises(InputError, match=r"more\.csv is not named train"):
        built(files | {"more.csv": header + "3,a\n"}, split="80/10/10")
