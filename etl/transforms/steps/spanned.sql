SELECT *
FROM clicks
WHERE session_id IN (SELECT session_id FROM spans)
