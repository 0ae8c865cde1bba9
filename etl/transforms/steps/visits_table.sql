SELECT session_id, user_id, item_id, make_timestamp($time) AS time, event
FROM visits JOIN offers USING (offer)
ORDER BY visits.time, row_num
