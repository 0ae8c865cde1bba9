-- In the first rows of each file, how often time steps down and up: within sessions, and at all.
WITH steps AS (
    SELECT file,
        time - lag(time) OVER (PARTITION BY file, session_id ORDER BY row_num) AS in_session,
        time - lag(time) OVER (PARTITION BY file ORDER BY row_num) AS in_file
    FROM (SELECT *, $file AS file FROM clicks WHERE row_num < $sample_end) AS first_rows
)
SELECT file,
    count(CASE WHEN in_session < 0 THEN 1 END), count(CASE WHEN in_session > 0 THEN 1 END),
    count(CASE WHEN in_file < 0 THEN 1 END), count(CASE WHEN in_file > 0 THEN 1 END)
FROM steps
GROUP BY file
