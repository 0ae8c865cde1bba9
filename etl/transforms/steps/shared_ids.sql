-- The session ids that have several users. Two may be one visitor, who logs in and so gets a new id.
WITH stays AS (
    SELECT session_id, user_id, min(time) AS started, max(time) AS ended
    FROM clicks JOIN users USING (row_num)
    GROUP BY session_id, user_id
)
SELECT session_id,
    $has_times AND count(*) = 2 AND max(started) - min(ended) BETWEEN 0 AND $gap AS is_login
FROM stays
GROUP BY session_id
HAVING count(*) > 1
