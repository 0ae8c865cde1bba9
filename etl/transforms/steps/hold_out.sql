-- Of the training sessions, in their order, the last become validation.
SELECT session_id, CASE WHEN place < $valid_from THEN 0 ELSE 1 END AS split_num
FROM training
UNION ALL
SELECT session_id, 2 AS split_num
FROM testing
