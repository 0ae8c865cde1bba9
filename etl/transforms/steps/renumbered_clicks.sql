-- The new files' rows, as if they had been read after the journal's.
SELECT row_num + $first_row AS row_num, session_id, time + $later AS time, renumbered.offer
FROM new_clicks JOIN renumbered ON own_number = new_clicks.offer
ORDER BY 1
