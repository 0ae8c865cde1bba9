-- A session in which a visitor logged in goes whole, whichever of their two ids is forgotten.
FROM sessions
WHERE user_id IN (FROM forgotten) OR session_id IN (FROM theirs)
ORDER BY session_num
