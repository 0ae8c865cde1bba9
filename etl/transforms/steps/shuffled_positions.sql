-- Click order, with a seeded hash deciding among events at the same time, in some sessions.
SELECT session_num, sessions.split_num, sessions.length, time, offer,
    row_number() OVER (
        PARTITION BY session_num
        ORDER BY time,
            CASE WHEN $shuffled THEN md5('mgmi:' || session_id || ':' || CAST(position AS VARCHAR)) END,
            position
    ) - 1 AS position
FROM positions JOIN sessions USING (session_num)
