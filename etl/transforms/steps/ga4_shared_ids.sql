-- For each type of event, its items, and how many of them a view names too.
SELECT event, count(DISTINCT item_id) AS items,
    count(DISTINCT item_id) FILTER (item_id IN (SELECT item_id FROM log WHERE event = 'view')) AS viewed
FROM log
WHERE excluded IS NULL
GROUP BY event
ORDER BY event
