-- Click order. An event that shares its time with the one before also gets that one's offer.
SELECT session_num, sessions.split_num, length, time, offer,
    row_number() OVER in_session - 1 AS position,
    CASE WHEN lag(time) OVER in_session = time THEN lag(offer) OVER in_session END AS tied_with
FROM clicks JOIN sessions USING (session_id)
WINDOW in_session AS (PARTITION BY session_num ORDER BY time, $row_order)
