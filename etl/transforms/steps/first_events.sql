SELECT row_num, session_id, time, offer
FROM clicks
QUALIFY row_number() OVER (PARTITION BY session_id ORDER BY time, row_num) <= $most
