-- The new rows, and the journal's under the same ids: all that could be copies of each other.
-- Strangers may share an id, so a session is told by its user too.
WITH both_rows AS (
    FROM kept_clicks WHERE session_id IN (SELECT session_id FROM new_clicks)
    UNION ALL
    FROM new_clicks
)
SELECT row_num, time, offer, session_id || '|' || coalesce($user, '') AS session_id
FROM both_rows LEFT JOIN (FROM kept_users UNION ALL FROM new_users) USING (row_num)
