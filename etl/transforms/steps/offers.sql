-- What each offer stands for.
SELECT DISTINCT offer, $fields
FROM checked
