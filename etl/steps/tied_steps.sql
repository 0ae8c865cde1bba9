-- How often a step between two items at the same time goes up in id, as text and as numbers.
SELECT count(*) AS steps,
    count(CASE WHEN item_id > tied_with THEN 1 END) AS up_as_text,
    count(CASE WHEN (length(item_id), item_id) > (length(tied_with), tied_with) THEN 1 END) AS up_as_numbers
FROM positions
WHERE item_id <> tied_with
