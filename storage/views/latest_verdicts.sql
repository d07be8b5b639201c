-- The verdicts of the latest analysis.
-- Each analysis writes all of its verdicts under one ts.
SELECT $verdict_columns
FROM verdicts WHERE ts = (SELECT ts FROM verdicts ORDER BY rowid DESC LIMIT 1)
