-- A session's user is its latest, so that a visitor who logs in halfway is who they logged in as.
WITH owners AS (
    SELECT session_id, arg_max(user_id, time) AS user_id
    FROM clicks JOIN users USING (row_num)
    GROUP BY session_id
)
SELECT session_id, CAST(session_num AS INT) AS session_num, user_id,
    CASE split_num WHEN 0 THEN 'train' WHEN 1 THEN 'valid' ELSE 'test' END AS split,
    make_timestamp($started) AS started_at, CAST(length AS INT) AS length
FROM sessions LEFT JOIN owners USING (session_id)
ORDER BY 2
