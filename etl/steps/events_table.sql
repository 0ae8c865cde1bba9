SELECT CAST(session_num AS INT) AS session_num, CAST(position AS INT) AS position, item_num,
    make_timestamp($time) AS time, event, coalesce(position > 0 AND $target, false) AS is_target,
    offers.price, price_level
FROM detailed
JOIN offers ON offers.item_id = detailed.item_id AND price_text = coalesce(detailed.price, '')
ORDER BY 1, 2
