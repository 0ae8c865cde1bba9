-- Sessions that are in no split leave here.
SELECT row_num, session_id, time, offer, splits.split_num
FROM clicks JOIN splits USING (session_id)
