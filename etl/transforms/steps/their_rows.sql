-- The journal's rows to forget. A stranger's rows stay, though they are under the same session id.
SELECT row_num
FROM clicks SEMI JOIN theirs USING (session_id) LEFT JOIN users USING (row_num)
WHERE user_id IS NULL OR user_id IN (FROM forgotten) OR session_id IN (SELECT session_id FROM gone)
