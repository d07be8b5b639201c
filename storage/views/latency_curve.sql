-- Time to first token of each task's first call, by day. Cache hits are in cache_curve.
WITH first_calls AS (
    SELECT
        t.tier, t.schedule, t.arm, t.workload_version,
        CAST((t.ts - (SELECT ts FROM run_start)) / $step_s AS INTEGER) AS day,
        $timed_decode_tps AS decode_tps,
        CASE
            WHEN c.cold THEN 'cold'
            WHEN c.contended THEN 'contended'
            WHEN coalesce(c.error, t.reason) = 'timeout' THEN 'timeout'
            WHEN t.outcome = 'error' OR c.error IS NOT NULL THEN 'error'
        END AS note,
        $timed_ttft_s AS ttft_s
    FROM tasks t JOIN calls c ON c.task_id = t.id
    WHERE $is_first_call AND t.study IS NULL AND t.investigation IS NULL AND t.outcome != 'skipped'
        AND NOT EXISTS (SELECT 1 FROM workload_traits w WHERE w.workload = t.workload AND w.cache_hit_arm = t.arm)
),
ranked AS (
    SELECT *, count(ttft_s) OVER so_far AS place, count(ttft_s) OVER whole AS n
    FROM first_calls
    WINDOW
        days AS (PARTITION BY day, tier, schedule, arm, workload_version ORDER BY ttft_s),
        so_far AS (days ROWS UNBOUNDED PRECEDING),
        whole AS (days ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
),
daily AS (
    SELECT
        tier, schedule, arm, workload_version, day, n,
        (SELECT ts FROM run_start) + day * $step_s AS ts,
        avg(ttft_s) FILTER (WHERE place IN ((n + 1) / 2, n / 2 + 1)) AS p50_ttft_s,
        min(ttft_s) FILTER (WHERE place >= 0.95 * n) AS p95_ttft_s,
        avg(decode_tps) AS mean_decode_tps,
        count(*) FILTER (WHERE note = 'timeout') AS timeouts,
        count(*) FILTER (WHERE note = 'error') AS errors,
        count(*) FILTER (WHERE note = 'cold') AS cold,
        count(*) FILTER (WHERE note = 'contended') AS contended
    FROM ranked
    GROUP BY day, tier, schedule, arm, workload_version
)
SELECT
    tier, schedule, arm, workload_version, day, datetime(ts, 'unixepoch') AS time, ts, n,
    p50_ttft_s, p95_ttft_s,
    round(p50_ttft_s / first_value(ahead) OVER (
        PARTITION BY tier, schedule, arm, workload_version,
            (
                SELECT max(d.ts) FROM decisions d
                WHERE d.rebaseline AND d.subject IN (daily.tier, daily.schedule) AND d.ts <= daily.ts
            )
        ORDER BY n = 0, day
    ), 3) AS vs_baseline,
    mean_decode_tps, timeouts, errors, cold, contended
FROM (
    SELECT *, round(avg(p50_ttft_s) OVER (PARTITION BY tier, schedule, arm, workload_version $next_24_h), 9) AS ahead FROM daily
) daily
ORDER BY tier, schedule, arm, day
