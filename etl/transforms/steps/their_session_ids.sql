-- The ids, as the log has them, under which a forgotten user did anything.
SELECT DISTINCT session_id
FROM clicks JOIN users USING (row_num)
WHERE user_id IN (FROM forgotten)
