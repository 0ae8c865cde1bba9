-- A session belongs to the period in which it starts, and is cut where that period ends.
SELECT row_num, session_id, time, offer,
    CASE WHEN started < $valid_from THEN 0 WHEN started < $test_from THEN 1 ELSE 2 END AS split_num
FROM clicks JOIN spans USING (session_id)
WHERE time < $valid_from OR (started >= $valid_from AND time < $test_from) OR started >= $test_from
