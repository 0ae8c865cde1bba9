-- For each session, its steps between two items at the same time, and how many go up in id.
WITH steps AS (
    SELECT session_num, earlier.item_id AS source, later.item_id AS target
    FROM positions
    JOIN offers AS earlier ON earlier.offer = tied_with
    JOIN offers AS later ON later.offer = positions.offer
    WHERE tied_with IS NOT NULL AND earlier.item_id <> later.item_id
)
SELECT session_num, count(*) AS steps,
    count(CASE WHEN target > source THEN 1 END) AS up_as_text,
    count(CASE WHEN (length(target), target) > (length(source), source) THEN 1 END) AS up_as_numbers
FROM steps
GROUP BY session_num
