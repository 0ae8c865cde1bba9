WITH frequent AS (
    SELECT item_id
    FROM clicks JOIN offers USING (offer)
    WHERE $counted
    GROUP BY item_id
    HAVING count(*) >= $least
)
SELECT *
FROM clicks
WHERE offer IN (SELECT offer FROM offers JOIN frequent USING (item_id))
