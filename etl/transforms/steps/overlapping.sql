-- Without full times, equal rows are real repeats. But where two files hold the same run of rows
-- for a session (and a date), the exports overlap, and the later file's run goes.
WITH placed AS (
    SELECT *, $file AS file, $date AS date, offer % 2147483647 AS row_code
    FROM clicks
), runs AS (
    SELECT session_id, date, file, count(*) AS length, sum(row_code) AS code
    FROM placed
    GROUP BY session_id, date, file
), kept AS (
    SELECT session_id, date, file
    FROM runs
    QUALIFY length = 1 OR file = min(file) OVER (PARTITION BY session_id, date, length, code)
)
SELECT row_num, session_id, time, offer
FROM placed JOIN kept USING (session_id, date, file)
