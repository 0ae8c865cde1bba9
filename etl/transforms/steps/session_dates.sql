-- A session's date is that of its last row in the file, to the second, before any filter.
SELECT clicks.session_id, min(row_num) AS opened,
    arg_max(stamp - stamp % 1000000, row_num) AS date
FROM clicks JOIN log USING (row_num)
GROUP BY clicks.session_id
