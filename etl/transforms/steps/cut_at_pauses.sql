-- So far a session is all that one user did. A long pause starts a new one.
WITH paused AS (
    SELECT *, time - lag(time) OVER (PARTITION BY session_id ORDER BY time, row_num) AS pause
    FROM clicks
), counted AS (
    SELECT *,
        sum(CASE WHEN pause <= $gap THEN 0 ELSE 1 END) OVER (
            PARTITION BY session_id ORDER BY time, row_num ROWS UNBOUNDED PRECEDING
        ) AS visit
    FROM paused
)
SELECT row_num, session_id || '#' || CAST(visit AS VARCHAR) AS session_id, time, offer
FROM counted
