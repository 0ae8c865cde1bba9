-- The kept events, with the columns that the filters had no use for.
SELECT session_num, position, positions.item_id, positions.time, split_num, length,
    event, price, category $attributes,
    CASE WHEN position = 0 THEN user_id END AS user_id
FROM positions JOIN sessions USING (session_num) JOIN log USING (row_num)
