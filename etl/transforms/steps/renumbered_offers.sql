-- A new file's offer takes the number that the journal has for it, or else one that fits any engine's.
WITH aligned AS (
    SELECT offer AS own_number, $values FROM new_offers
), known AS (
    SELECT min(offer) AS offer, [$fields] AS fields FROM offers GROUP BY ALL
)
SELECT aligned.*, known.offer IS NULL AS is_new,
    coalesce(known.offer, hash(md5(to_json([$fields]))) >> 1) AS offer
FROM aligned LEFT JOIN known ON known.fields IS NOT DISTINCT FROM [$fields]
