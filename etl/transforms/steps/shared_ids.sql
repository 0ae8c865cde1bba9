-- The session ids that have several users. Two may be one visitor, who logs in and so gets a new id.
-- That id is of another kind. Two e-mail addresses, two words, two hashes, or u1 and u2 are strangers.
WITH stays AS (
    SELECT session_id, user_id, min(time) AS started, max(time) AS ended
    FROM clicks JOIN users USING (row_num)
    GROUP BY session_id, user_id
)
SELECT session_id,
    $has_times AND count(*) = 2 AND max(started) - min(ended) BETWEEN 0 AND $gap
        AND count(DISTINCT CASE
            WHEN contains(user_id, '@') THEN '@'
            WHEN regexp_matches(user_id, '(?i)^(anon|guest)') THEN '?'
            WHEN regexp_matches(user_id, '^[^0-9]*[0-9]+$$') THEN translate(user_id, '0123456789', '')
            WHEN regexp_matches(user_id, '[0-9]') THEN '#'
            ELSE '*'
        END) = 2 AS is_login
FROM stays
GROUP BY session_id
HAVING count(*) > 1
