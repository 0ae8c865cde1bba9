-- Only rows that share a hash can be equal, and most logs have few or none.
SELECT row_hash
FROM raw
GROUP BY row_hash
HAVING count(*) > 1
