-- The steps that follow carry only these columns. The offer stands for the rest.
SELECT row_num, session_id, item_id, time, offer
FROM checked
WHERE fault IS NULL
