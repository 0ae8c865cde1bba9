"""An item's title as a side feature: the words in it."""

import polars as pl

MOST_WORDS = 24
WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+"
"""Scripts that put no spaces between words are cut into characters."""


def title_words(items: pl.DataFrame) -> pl.DataFrame:
    """Return `item_num` and `value`, a row for each of the first words of each title."""
    words = pl.col("title").str.normalize("NFKC").str.to_lowercase().str.extract_all(WORD)
    titled = items.drop_nulls("title")
    return titled.select("item_num", value=words.list.head(MOST_WORDS)).explode("value")
