-- What each offer stands for.
SELECT hash($hashed) AS offer, $fields
FROM (SELECT DISTINCT $fields FROM log) AS different
