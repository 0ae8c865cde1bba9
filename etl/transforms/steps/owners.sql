-- A session's user is its latest, so that a visitor who logs in halfway is who they logged in as.
SELECT session_id, arg_max(user_id, time) AS user_id
FROM clicks JOIN users USING (row_num)
GROUP BY session_id
