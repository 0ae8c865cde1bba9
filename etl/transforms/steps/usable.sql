-- The steps that follow carry only these columns. The offer stands for the item and the rest.
-- No engine moves a filter below random(), so the columns are worked out once, and on all threads.
SELECT row_num, session_id, time, offer
FROM (
    SELECT row_num, session_id, time, offer, fault IS NULL AND random() < 2 AS is_usable FROM $rows
) AS judged
WHERE is_usable
