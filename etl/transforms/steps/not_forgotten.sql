-- A forgotten user's rows go, and with them the rows of their sessions that name no user.
WITH theirs AS (
    SELECT DISTINCT session_id
    FROM clicks JOIN users USING (row_num) JOIN forgotten USING (user_id)
)
SELECT row_num, clicks.session_id, time, offer
FROM clicks
LEFT JOIN users USING (row_num)
LEFT JOIN forgotten ON forgotten.user_id = users.user_id
LEFT JOIN theirs ON theirs.session_id = clicks.session_id
WHERE theirs.session_id IS NULL OR (users.user_id IS NOT NULL AND forgotten.user_id IS NULL)
