-- Why a row cannot be used, if it cannot. Its offer is all that it says about its item, as one
-- number. Engines hash differently, so an offer is only ever compared for equality.
SELECT *, hash($fields) AS offer,
    CASE
        WHEN coalesce(session_id, item_id, time_text) IS NULL THEN 'empty row'
        WHEN excluded IS NOT NULL THEN excluded
        WHEN item_id IS NULL THEN 'no item id'
        WHEN time_text IS NULL AND $has_times THEN 'no time'
        WHEN time IS NULL OR time > 253402300800000000 THEN 'malformed row' -- or past 9999
        WHEN session_id IS NULL THEN 'no session id'
    END AS fault
FROM log
