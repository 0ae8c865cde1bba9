-- Why a row cannot be used, if it cannot. Its offer is all that it says about its item, as one
-- number. Engines hash differently, so an offer is only ever compared for equality.
-- DuckDB's hash often collides on long texts that differ only late in each block of eight bytes,
-- as SHOE-012-SIZE-40 and its like do. So the id goes in once more, moved by half a block.
SELECT *, hash(item_id, '    ' || item_id, event, price, category $attributes) AS offer,
    CASE
        WHEN coalesce(session_id, item_id, time_text) IS NULL THEN 'empty row'
        WHEN item_id IS NULL THEN 'no item id'
        WHEN time_text IS NULL AND $has_times THEN 'no time'
        WHEN time IS NULL OR time > 253402300800000000 THEN 'malformed row' -- or past 9999
        WHEN session_id IS NULL THEN 'no session id'
    END AS fault
FROM log
