SELECT *
FROM clicks
WHERE offer IN (SELECT offer FROM offers JOIN chosen USING (item_id))
