-- The split that the log itself gives each session. If its rows disagree, there are two.
SELECT clicks.session_id, coalesce(lower(split), '') AS split
FROM clicks JOIN log USING (row_num)
GROUP BY clicks.session_id, coalesce(lower(split), '')
