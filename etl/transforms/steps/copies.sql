-- Of rows that are equal in every field, the first stays.
SELECT row_num
FROM checked
WHERE row_hash IN (SELECT row_hash FROM suspects)
QUALIFY row_num > min(row_num) OVER (PARTITION BY row_hash, session_id, offer, time_text)
