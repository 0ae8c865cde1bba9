-- Under an id that strangers share, each has a session, and a row with no user is nobody's.
SELECT row_num, time, offer,
    CASE WHEN reused.session_id IS NULL THEN clicks.session_id
    ELSE user_id || '|' || clicks.session_id END AS session_id
FROM clicks
LEFT JOIN reused ON reused.session_id = clicks.session_id
LEFT JOIN users USING (row_num)
WHERE reused.session_id IS NULL OR user_id IS NOT NULL
