-- Of rows that are equal in every field, the first stays. The hash finds the few suspects.
WITH copies AS (
    SELECT row_num
    FROM log
    WHERE row_hash IN (SELECT row_hash FROM log GROUP BY row_hash HAVING count(*) > 1)
    QUALIFY row_num > min(row_num) OVER (PARTITION BY row_hash, session_id, item_id, time_text)
)
SELECT row_num, session_id, item_id, time, offer
FROM checked ANTI JOIN copies USING (row_num)
WHERE fault IS NULL
