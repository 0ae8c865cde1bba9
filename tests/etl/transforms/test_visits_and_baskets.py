import random

import polars as pl
import pytest


def orders(count=12, clock=" 10:00", shuffle=0):
    rows = []
    for order in range(count):
        items = [f"i{order + n}" for n in range(6)]
        random.Random(shuffle).shuffle(items)
        rows += [f"o{order},{item},2024-03-{order + 1:02}{clock},1" for item in items]
    return "\n".join(["session_id,item_id,time,quantity", *rows, ""])


def test_a_known_users_session_of_one_event_is_a_visit(built):
    store = built(
        "session_id,user_id,item_id,time,event\n"
        "a,u1,1,2024-03-01 10:00,view\na,u1,2,2024-03-01 10:01,view\n"
        "b,u1,3,2024-03-02 10:00,cart\nc,,1,2024-03-03 10:00,view\n",
        session="session_id",
    )
    visits = store.visits.with_columns(pl.col("time").dt.to_string("%F %R"))
    assert visits.rows() == [("b", "u1", "3", "2024-03-02 10:00", "cart")]
    assert store.sessions["session_id"].to_list() == ["a"]
    assert store.dropped.rows() == [("session of one event", 2)]


def test_orders_are_baskets_whatever_the_order_of_their_lines(built):
    first, second = built(orders()), built(orders(shuffle=1))
    assert first.manifest.baskets and "baskets" in " ".join(first.manifest.notes)
    assert first.sessions["items"].to_list() == second.sessions["items"].to_list()
    assert (
        len(
            {
                tuple(int(i[1:]) - n for i in items)
                for n, items in enumerate(first.sessions["items"])
            }
        )
        > 6
    )


@pytest.mark.parametrize(
    ("log", "ties", "baskets"),
    [
        (orders(), "file", False),
        (orders(clock=""), "auto", False),
        (orders(clock=""), "basket", True),
        (orders(2), "auto", False),
    ],
    ids=["asked for file order", "dates only", "asked for baskets", "too few to tell"],
)
def test_when_sessions_are_baskets(built, log, ties, baskets):
    assert built(log, ties=ties).manifest.baskets == baskets


def test_a_further_line_of_an_item_goes_last_and_is_no_target(built):
    store = built(orders() + "o0,i1,2024-03-01 10:00,5\n")
    first = store.sql(
        "SELECT item_id, is_target FROM clicks WHERE session_id = 'o0' ORDER BY position"
    )
    assert first["is_target"].to_list() == [False, *[True] * 5, False]
    assert first["item_id"][-1] == "i1"
