SELECT *
FROM clicks
WHERE item_id IN (SELECT item_id FROM chosen)
