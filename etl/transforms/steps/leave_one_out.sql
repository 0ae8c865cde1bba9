-- Test has all of a sequence, validation all but its last event, and training all but two, if two
-- remain. A sequence of two events only trains.
WITH splits AS (
    SELECT 0 AS split_num, 'train' AS split UNION ALL SELECT 1, 'valid' UNION ALL SELECT 2, 'test'
)
SELECT session_num * 4294967296 + position AS row_num, session_id || '/' || split AS session_id,
    user_id, time, offer, splits.split_num
FROM positions JOIN sessions USING (session_num) LEFT JOIN owners USING (session_id) CROSS JOIN splits
WHERE CASE WHEN sessions.length = 2 THEN splits.split_num = 0
    ELSE sessions.length + splits.split_num >= 4 AND position < sessions.length + splits.split_num - 2
END
