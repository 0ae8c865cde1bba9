-- Rows with no session count too: the papers' script drops those only later.
SELECT item_id, price AS price_text, category, min(row_num) AS first_row
FROM log
WHERE excluded IS NULL AND item_id IS NOT NULL AND price IS NOT NULL AND category IS NOT NULL
GROUP BY item_id, price, category
