-- Exports that overlap hold the same event twice, though its other fields may differ.
WITH placed AS (
    SELECT *, $file AS file FROM clicks
), shared AS (
    SELECT session_id, time
    FROM placed
    GROUP BY session_id, time
    HAVING min(file) < max(file)
)
SELECT row_num
FROM placed JOIN shared USING (session_id, time) JOIN offers USING (offer)
QUALIFY file > min(file) OVER (PARTITION BY session_id, time, item_id, event)
