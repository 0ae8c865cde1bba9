-- A session of one event has nothing to predict, but is still a part of its user's past.
SELECT session_id, user_id, time, offer, row_num
FROM clicks JOIN users USING (row_num) ANTI JOIN spans USING (session_id)
