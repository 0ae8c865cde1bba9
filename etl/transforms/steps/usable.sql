-- The steps that follow carry only these columns. The offer stands for the item and the rest.
SELECT row_num, session_id, time, offer
FROM $rows
WHERE fault IS NULL
