-- Sessions are numbered by split, then time. Filters may have left some with one event.
SELECT session_id, split_num, min(time) AS started, min(row_num) AS first_row, count(*) AS length
FROM clicks
GROUP BY session_id, split_num
HAVING count(*) >= 2
ORDER BY split_num, started, first_row
