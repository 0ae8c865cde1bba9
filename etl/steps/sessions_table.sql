SELECT session_id, CAST(session_num AS INT) AS session_num, user_id,
    CASE sessions.split_num WHEN 0 THEN 'train' WHEN 1 THEN 'valid' ELSE 'test' END AS split,
    make_timestamp($time) AS started_at, CAST(sessions.length AS INT) AS length
FROM sessions JOIN detailed USING (session_num)
WHERE position = 0
ORDER BY 2
