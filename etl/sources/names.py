"""The headers under which a column is found with no flag, best first."""

from mgmi.etl.reading.columns import Column

ITEM = ("item_id", "item", "product_id")
LISTED_ITEM = (*ITEM, "id", "sku")
SESSION = ("session_id", "session")
USER = (
    "user_id",
    "user",
    "uid",
    "customer_id",
    "customer",
    "visitor_id",
    "user_pseudo_id",
    "client_id",
    "device_id",
)
TIME = (
    *("time", "timestamp", "event_time", "event_timestamp", "datetime", "created_at", "date"),
    *("ts", "event_ts", "event_date"),
)
EVENT = ("event", "event_type")
CATEGORY = ("category", "category_id")
TITLE = ("title", "name", "product_name", "item_name")


def column(
    named: str | None,
    usual: tuple[str, ...],
    flag: str,
    required: bool = False,
    insist: bool = True,
    is_id: bool = False,
) -> Column:
    """Return the column that a flag names, which must be there if `insist`; or a usual one."""
    if named:
        return Column((named,), flag, required or insist, is_id)
    return Column(usual, flag, required, is_id)
