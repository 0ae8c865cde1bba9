SELECT clicks.*
FROM clicks
JOIN log USING (row_num)
LEFT JOIN zeros ON price = price_text
WHERE price_text IS NULL
