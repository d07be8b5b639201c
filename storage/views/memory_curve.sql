-- Anonymous plus swapped memory of each watched tree, by day. RSS would fall as a leak is swapped out.
WITH held AS (
    SELECT
        name, swap_bytes,
        CAST((ts - (SELECT ts FROM run_start)) / $step_s AS INTEGER) AS day,
        anon_bytes + coalesce(swap_bytes, 0) AS bytes
    FROM process_samples
    WHERE anon_bytes IS NOT NULL AND processes IS NOT 0
),
-- This table is long and narrow. Ranking whole MiB instead of samples halves the time.
levels AS (
    SELECT day, name, max(bytes) AS bytes, max(swap_bytes) AS swap_bytes, count(*) AS samples
    FROM held
    GROUP BY day, name, bytes >> 20
),
ranked AS (
    SELECT
        *,
        sum(samples) OVER (PARTITION BY day, name ORDER BY bytes) AS place,
        sum(samples) OVER (PARTITION BY day, name) AS n
    FROM levels
),
daily AS (
    SELECT
        name, day, n,
        (SELECT ts FROM run_start) + day * $step_s AS ts,
        min(bytes) FILTER (WHERE place >= 0.5 * n) AS p50_bytes,
        min(bytes) FILTER (WHERE place >= 0.95 * n) AS p95_bytes,
        max(bytes) AS max_bytes,
        max(swap_bytes) AS max_swap_bytes
    FROM ranked
    GROUP BY day, name
)
SELECT
    name, day, datetime(ts, 'unixepoch') AS time, ts, n, p50_bytes, p95_bytes, max_bytes, max_swap_bytes,
    round(p50_bytes / first_value(ahead) OVER (
        PARTITION BY name,
            (SELECT max(d.ts) FROM decisions d WHERE d.rebaseline AND d.subject = name AND d.ts <= daily.ts)
        ORDER BY day
    ), 3) AS vs_baseline
FROM (
    SELECT *, round(avg(p50_bytes) OVER (PARTITION BY name $next_24_h), 9) AS ahead FROM daily
) daily
ORDER BY name, day
