-- Each analysis writes all of its verdicts under one ts.
SELECT * FROM verdicts WHERE ts = (SELECT ts FROM verdicts ORDER BY rowid DESC LIMIT 1)
