"""DuckDB's SQL for the fields inside a column, whose text is JSON whatever the file's format."""

from collections.abc import Sequence

from mgmi.features.io.database import literal


def pointer(key: str) -> str:
    return literal("/" + key.replace("~", "~0").replace("/", "~1"))


def values_at(column: str, keys: Sequence[str]) -> str:
    """Return SQL for the list of texts that the keys lead to, through any objects and lists."""
    values = f"[TRY_CAST({column} AS JSON)]"
    for key in keys:
        values = members(f"flatten(list_transform({values}, lambda x: {elements('x')}))", key)
    # A list at the end of the path counts by its elements, unless it is one of many.
    last = f"CASE WHEN len(v) = 1 THEN {elements('v[1]')} ELSE v END"
    values = f"list_transform([{values}], lambda v: {last})[1]"
    text = joined_list("json_extract_string(x, '$')")
    texts = f"list_transform({values}, lambda x: nullif({text}, ''))"
    if keys:
        return texts
    # pandas writes a list as ['a', 'b'], which is not JSON.
    other = f"coalesce(TRY_CAST({column} AS VARCHAR[]), [{column}])"
    return f"CASE WHEN {column} LIKE '[%' AND json_valid({column}) THEN {texts} ELSE {other} END"


def elements(value: str) -> str:
    is_list = f"starts_with({value}, '[')"
    return f"CASE WHEN {is_list} THEN json_extract({value}, '$[*]') ELSE [{value}] END"


def members(objects: str, key: str) -> str:
    """A list of pairs such as {"key": "a", "value": {"int_value": 1}} counts as one object."""
    is_pair = """contains(x, '"key"') AND json_exists(x, '/key') AND json_exists(x, '/value')"""
    is_other = f"{is_pair} AND json_extract_string(x, '/key') <> {literal(key)}"
    filled = "list_filter(json_extract(x, '$.value.*'), lambda y: json_type(y) <> 'NULL')[1]"
    value = f"CASE json_type(x, '/value') WHEN 'OBJECT' THEN {filled} ELSE x -> '/value' END"
    member = f"CASE WHEN {is_pair} THEN {value} ELSE json_extract(x, {pointer(key)}) END"
    wanted = f"list_filter({objects}, lambda x: x IS NULL OR NOT ({is_other}))"
    return f"list_transform({wanted}, lambda x: {member})"


def joined_list(text: str) -> str:
    """Return SQL for the text, or for `a|b` if it is a JSON list of texts."""
    is_list = f"starts_with({text}, '[\"') OR {text} = '[]'"
    joined = f"array_to_string(TRY_CAST(TRY_CAST({text} AS JSON) AS VARCHAR[]), '|')"
    return f"CASE WHEN {is_list} THEN coalesce({joined}, {text}) ELSE {text} END"


def joined(values: str) -> str:
    return f"nullif(array_to_string({values}, '|'), '')"


def spread(rows: str, lists: dict[str, str], lead: str) -> str:
    """Return SQL for a row for each value of the list `lead`, or one row if it is empty.

    Another list of the same length goes along value by value, and any other is joined as `a|b`.
    `nth` is the value's place in the list, from 0.
    """
    named = ", ".join(f"{values} AS {name}_list" for name, values in lists.items())
    count = f"greatest(len({lead}_list), 1)"
    each = [
        f"unnest(CASE WHEN len({name}_list) = {count} THEN {name}_list "
        f"ELSE repeat([{joined(f'{name}_list')}], {count}) END) AS {name}"
        for name in lists
    ]
    return f"""(
        SELECT * REPLACE (unnest(range({count})) AS nth), {", ".join(each)}
        FROM (SELECT *, {named} FROM {rows})
    )"""
