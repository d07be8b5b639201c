-- Where the wait of your agent's turns went, by day. It covers every turn, also those whose rows were thinned.
WITH origin AS (
    SELECT coalesce((SELECT ts FROM run_start),
        (SELECT min(ts) FROM (SELECT min(ts) AS ts FROM traffic UNION SELECT min(ts) FROM traffic_hours))) AS ts
),
parts AS (
    SELECT ts + 1 AS ts, client, cause, seconds, calls FROM wait_hours WHERE cause IS NOT NULL
    UNION ALL
    SELECT t.ts, t.client, w.key, json_extract(w.value, '$$[0]'), 1 FROM traffic t, json_each(t.waits) w
    WHERE t.rowid > coalesce((SELECT json_extract(value, '$$.rowid') FROM state WHERE key = 'waits_summed'), 0)
        AND w.type = 'array'
)
SELECT
    client, cause, day, datetime(origin.ts + day * 86400, 'unixepoch') AS time, origin.ts + day * 86400 AS ts,
    sum(calls) AS n, sum(seconds) AS seconds
FROM (SELECT *, max(0, CAST((ts - (SELECT ts FROM origin)) / 86400 AS INTEGER)) AS day FROM parts), origin
GROUP BY client, cause, day
ORDER BY client, cause, day
