SELECT session_id, CAST(session_num AS INT) AS session_num, user_id,
    CASE split_num WHEN 0 THEN 'train' WHEN 1 THEN 'valid' ELSE 'test' END AS split,
    make_timestamp($started) AS started_at, CAST(length AS INT) AS length
FROM sessions LEFT JOIN owners USING (session_id)
ORDER BY 2
