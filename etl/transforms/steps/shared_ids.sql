-- The session ids that have several users. Two may be one visitor, who logs in and so gets a new id.
-- That id is of another kind: u1 and u2, which differ only in their digits, are two customers.
WITH stays AS (
    SELECT session_id, user_id, min(time) AS started, max(time) AS ended
    FROM clicks JOIN users USING (row_num)
    GROUP BY session_id, user_id
)
SELECT session_id,
    $has_times AND count(*) = 2 AND max(started) - min(ended) BETWEEN 0 AND $gap
        AND count(DISTINCT translate(user_id, '0123456789', '')) = 2 AS is_login
FROM stays
GROUP BY session_id
HAVING count(*) > 1
