SELECT session_id, session_id AS user_id, time, offer, row_num
FROM clicks
LIMIT 0
