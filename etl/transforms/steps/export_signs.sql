-- What may show a broken export: a row for each new file, by time, and then one for all of them.
-- An item is unknown in the first file that has it.
WITH known AS (
    SELECT item_id FROM kept_offers WHERE item_id IS NOT NULL UNION FROM listed
), filed AS (
    SELECT $file AS file, session_id, time, item_id FROM new_clicks JOIN offers USING (offer)
), marked AS (
    SELECT file, session_id, time, CASE
        WHEN item_id NOT IN (FROM known) AND file = min(file) OVER (PARTITION BY item_id) THEN item_id
    END AS stranger, file AS part
    FROM filed
)
SELECT min(file), count(*), count(stranger), min(stranger), quantile_disc(time, 0.5) AS middle,
    min(session_id) = max(session_id) AND max(time) - min(time) > $longest AS is_one_session
FROM marked
GROUP BY ROLLUP (part)
HAVING part IS NULL OR count(*) >= $least
ORDER BY part IS NULL, middle
