-- The steps that follow carry only these columns. The offer stands for the item and the rest.
-- The OFFSET keeps the filter above the columns, which would else be worked out twice.
SELECT row_num, session_id, time, offer
FROM (SELECT row_num, session_id, time, offer, fault FROM $rows OFFSET 0) AS judged
WHERE fault IS NULL
