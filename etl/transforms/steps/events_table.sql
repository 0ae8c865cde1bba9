SELECT CAST(session_num AS INT) AS session_num, CAST(position AS INT) AS position, item_num,
    make_timestamp($time) AS time, event, coalesce(position > 0 AND $target, false) AS is_target,
    price, price_level
FROM positions JOIN levelled_offers USING (offer)
ORDER BY 1, 2
