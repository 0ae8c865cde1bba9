-- All that the events say about items, boiled down to the size of a catalogue.
SELECT item_id, split_num, price, category $attributes, count(*) AS events,
    min(session_num * 4294967296 + position) AS first_seen
FROM detailed
GROUP BY item_id, split_num, price, category $attributes
