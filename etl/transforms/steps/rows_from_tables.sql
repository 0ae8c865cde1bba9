-- The events and visits of a store with no journal, in the order of its sessions.
WITH kept AS (
    SELECT session_num, position, $session AS session_id, user_id, item_id, time, event, old_events.price
    FROM old_events JOIN old_sessions USING (session_num) JOIN old_items USING (item_num)
    UNION ALL BY NAME
    SELECT $session AS session_id, user_id, item_id, time, event FROM old_visits
)
SELECT session_id, user_id, epoch_us(time) AS time, item_id, event, $price AS price,
    hash(md5(to_json([item_id, event, $price]))) AS offer
FROM kept
ORDER BY session_num, position, kept.time
