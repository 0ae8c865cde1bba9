SELECT row_num, session_id, time, offer, 0 AS split_num
FROM clicks JOIN spans USING (session_id)
