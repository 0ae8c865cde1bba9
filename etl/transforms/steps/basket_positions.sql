-- A basket has no order, so a seeded hash of its items gives one. Further lines of an item go last.
WITH lines AS (
    SELECT session_num, sessions.split_num, length, time, offer, row_num,
        md5('mgmi:' || session_id || ':' || item_id) AS draw,
        row_number() OVER (PARTITION BY session_num, item_id ORDER BY time, row_num) > 1 AS repeated
    FROM clicks JOIN sessions USING (session_id) JOIN offers USING (offer)
)
SELECT session_num, split_num, length, time, offer, repeated,
    row_number() OVER (PARTITION BY session_num ORDER BY repeated, draw, time, row_num) - 1 AS position
FROM lines
