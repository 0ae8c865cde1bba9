"""Made-up inputs in each source's layout, at the size of the real ones."""

from pathlib import Path

from mgmi.etl import sample
from mgmi.features.io.database import connect

MACROS = """
CREATE MACRO chance(n, salt) AS (hash(n, salt) % 1000000) / 1e6;
CREATE MACRO popular(n, size) AS CAST(floor(size * chance(n, 'item') ** 3) AS INT);
CREATE MACRO words(n, count) AS array_to_string(
    list_transform(range(count), lambda i: left(md5(CAST(hash(n, i) % 3000 AS VARCHAR)), 5)), ' '
);
CREATE MACRO asin(n) AS printf('B%09d', n);
"""


def visits(rows: int, length: float) -> str:
    """Rows numbered `n`, in runs of a mean `length` that are numbered `visit`."""
    starts = f"CAST(chance(range, 'start') < 1 / {length} AS INT)"
    visit = f"CAST(sum({starts}) OVER (ROWS UNBOUNDED PRECEDING) AS BIGINT)"
    return f"(SELECT range AS n, {visit} AS visit FROM range({rows}))"


FILES = {
    "diginetica": {
        "train-item-views.csv": f"""(
            SELECT visit AS sessionId, 'NA' AS userId, popular(n, 123000) AS itemId,
                hash(n) % 1200000 AS timeframe, DATE '2016-01-01' + (visit % 150)::INT AS eventdate
            FROM {visits(1_235_380, 4)}
        ) TO '{{}}' (DELIMITER ';')""",
        "products.csv": """(
            SELECT range AS itemId, hash(range) % 12 AS pricelog2,
                '4875,776,56689,18212' AS "product.name.tokens"
            FROM range(184047)
        ) TO '{}' (DELIMITER ';')""",
        "product-categories.csv": """(
            SELECT range AS itemId, range % 1217 AS categoryId FROM range(184047)
        ) TO '{}' (DELIMITER ';')""",
    },
    "yoochoose": {
        "yoochoose-clicks.dat": f"""(
            SELECT visit, strftime(
                make_timestamp_ms(1396310400000 + n * 470 + (hash(visit) % 600000)::BIGINT),
                '%Y-%m-%dT%H:%M:%S.%gZ'
            ), 214500000 + popular(n, 52000) AS item, item % 15
            FROM {visits(33_003_944, 3.57)}
        ) TO '{{}}' (HEADER false)""",
        "yoochoose-buys.dat": """(
            SELECT range * 8,
                strftime(make_timestamp_ms(1396310400000 + range * 13400), '%Y-%m-%dT%H:%M:%S.%gZ'),
                214500000 + popular(range, 20000) AS item, (range % 2) * (item % 9000), 1
            FROM range(1150753)
        ) TO '{}' (HEADER false)""",
    },
    "amazon": {
        "Grocery.json.gz": f"""(
            SELECT 5.0 AS overall, true AS verified,
                printf('A%013d', visit % 2700000) AS reviewerID,
                asin(popular(n, 283000)) AS asin, 'A. Reader' AS reviewerName, reviewText,
                'Five Stars' AS summary, (13888 + hash(visit) % 3900) * 86400 AS unixReviewTime
            FROM {visits(5_074_160, 1.4)}
            JOIN (SELECT range AS text, words(range, 35) AS reviewText FROM range(50000))
                ON text = n % 50000
        ) TO '{{}}' (FORMAT json, COMPRESSION gzip)""",
        "meta_Grocery.json.gz": """(
            SELECT ['Grocery', 'Aisle ' || range % 900] AS category,
                [words(range, 150)] AS description, words(-range, 9) AS title,
                list_transform(range(20), lambda i: asin(range + i)) AS also_buy,
                'Brand ' || range % 40000 AS brand,
                if(range % 2 = 0, printf('$%.2f', 2 + 60 * chance(range, 'price')), '') AS price,
                asin(range) AS asin
            FROM range(287209)
        ) TO '{}' (FORMAT json, COMPRESSION gzip)""",
    },
}
COSMETICS_ROWS = {"cosmetics": 4_100_000, "cosmetics-41m": 41_000_000}


def make(name: str, folder: Path) -> None:
    if name in COSMETICS_ROWS:
        sample(folder, events=COSMETICS_ROWS[name])
        return
    folder.mkdir(parents=True)
    connection = connect().execute(MACROS)
    for file, query in FILES[name].items():
        connection.execute(f"COPY {query.format(folder / file)}")
