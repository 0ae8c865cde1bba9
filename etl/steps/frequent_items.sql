SELECT *
FROM clicks
WHERE item_id IN (SELECT item_id FROM clicks WHERE $counted GROUP BY item_id HAVING count(*) >= $least)
