-- Exact repeats of a prompt, by day: what the server's prompt cache is worth.
WITH hits AS (
    SELECT
        t.tier, t.schedule, c.prompt_tokens, c.cached_tokens,
        CAST((t.ts - (SELECT ts FROM run_start)) / $step_s AS INTEGER) AS day,
        $timed_ttft_s AS ttft_s
    FROM tasks t JOIN calls c ON c.task_id = t.id
    WHERE $is_first_call AND t.investigation IS NULL
        AND (t.workload, t.arm) IN (SELECT workload, cache_hit_arm FROM workload_traits)
),
ranked AS (
    SELECT *, count(ttft_s) OVER so_far AS place, count(ttft_s) OVER whole AS n
    FROM hits
    WHERE ttft_s IS NOT NULL
    WINDOW
        days AS (PARTITION BY day, tier, schedule ORDER BY ttft_s),
        so_far AS (days ROWS UNBOUNDED PRECEDING),
        whole AS (days ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
),
daily AS (
    SELECT
        tier, schedule, day, n,
        (SELECT ts FROM run_start) + day * $step_s AS ts,
        avg(ttft_s) FILTER (WHERE place IN ((n + 1) / 2, n / 2 + 1)) AS p50_ttft_s,
        min(ttft_s) FILTER (WHERE place >= 0.95 * n) AS p95_ttft_s,
        avg(1.0 * cached_tokens / prompt_tokens) AS cached_ratio
    FROM ranked
    GROUP BY day, tier, schedule
)
SELECT
    tier, schedule, day, datetime(ts, 'unixepoch') AS time, ts, n, p50_ttft_s, p95_ttft_s,
    round(p50_ttft_s / first_value(ahead) OVER (
        PARTITION BY tier, schedule,
            (
                SELECT max(d.ts) FROM decisions d
                WHERE d.rebaseline AND d.subject IN (daily.tier, daily.schedule) AND d.ts <= daily.ts
            )
        ORDER BY n = 0, day
    ), 3) AS vs_baseline,
    cached_ratio
FROM (
    SELECT *, round(avg(p50_ttft_s) OVER (PARTITION BY tier, schedule $next_24_h), 9) AS ahead FROM daily
) daily
ORDER BY tier, schedule, day
