-- Where the wait of your agent's turns went, by day and cause.
-- It covers every turn, also those whose rows were thinned.
WITH origin AS (SELECT $origin AS ts),
parts AS (
    SELECT ts + 1 AS ts, gateway, client, cause, seconds, calls, turns FROM wait_hours
    UNION ALL
    SELECT t.ts, t.gateway, t.client, w.key, json_extract(w.value, '$$[0]'), 1, NULL FROM traffic t, json_each(t.waits) w
    WHERE t.rowid > $summed_rowid AND w.type = 'array'
    UNION ALL
    SELECT ts, gateway, client, NULL, waited_s, 1, step = 1 FROM traffic WHERE rowid > $summed_rowid AND waited_s IS NOT NULL
),
with_wholes AS (
    SELECT
        client, cause, day, max(gateway) AS gateway, (SELECT ts FROM origin) + day * $step_s AS ts,
        sum(calls) AS n, sum(seconds) AS seconds,
        sum(seconds) / sum(sum(turns)) OVER (PARTITION BY client, day) AS seconds_per_turn
    FROM (SELECT *, max(0, CAST((ts - (SELECT ts FROM origin)) / $step_s AS INTEGER)) AS day FROM parts)
    GROUP BY client, cause, day
),
daily AS (SELECT * FROM with_wholes WHERE cause IS NOT NULL)
SELECT
    client, cause, day, datetime(ts, 'unixepoch') AS time, ts, n, seconds, seconds_per_turn,
    round(seconds_per_turn / first_value(ahead) OVER (
        PARTITION BY client, cause,
            (SELECT max(d.ts) FROM decisions d WHERE d.rebaseline AND d.subject = daily.gateway AND d.ts <= daily.ts)
        ORDER BY seconds_per_turn IS NULL, day
    ), 3) AS vs_baseline
FROM (SELECT *, round(avg(seconds_per_turn) OVER (PARTITION BY client, cause $next_24_h), 9) AS ahead FROM daily) daily
ORDER BY client, cause, day
