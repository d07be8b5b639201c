-- The moment from which every curve counts its days.
SELECT min(ts) AS ts FROM (
    SELECT min(ts) AS ts FROM tasks
    UNION ALL SELECT * FROM (SELECT ts FROM host_samples ORDER BY rowid LIMIT 1)
    UNION ALL SELECT * FROM (SELECT ts FROM process_samples ORDER BY rowid LIMIT 1)
    UNION ALL SELECT * FROM (SELECT ts FROM recalls ORDER BY rowid LIMIT 1)
)
