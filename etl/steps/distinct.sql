-- Of rows that are equal in every field, the first stays.
SELECT min(row_num) AS row_num, session_id, item_id, time
FROM checked
WHERE fault IS NULL
GROUP BY row_hash, session_id, item_id, time
