-- A session of one event has nothing to predict.
SELECT session_id, min(time) AS started, max(time) AS ended, min(row_num) AS first_row,
    count(*) AS length
FROM clicks
GROUP BY session_id
HAVING count(*) >= 2
ORDER BY started, first_row
