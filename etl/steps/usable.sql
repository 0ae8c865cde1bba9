-- The steps that follow carry only these columns. The rest are joined back by row_num.
SELECT row_num, session_id, item_id, time
FROM checked
WHERE fault IS NULL
