-- What each offer stands for.
SELECT DISTINCT offer, item_id, event, price, category $attributes
FROM checked
