-- All that the events say about items, boiled down to the size of a catalogue.
SELECT *
FROM (
    SELECT offer, split_num, count(*) AS events,
        min(session_num * 4294967296 + position) AS first_seen
    FROM positions
    GROUP BY offer, split_num
) AS counted
JOIN offers USING (offer)
