-- A reviewer has one session: the 24 hours from their first review.
SELECT row_num, session_id, time, offer
FROM clicks
QUALIFY time < min(time) OVER (PARTITION BY session_id) + $day
