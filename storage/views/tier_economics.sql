-- Quality, time and cost of each tier on each schedule. Errors stay out of quality, but their time and cost count.
-- Percentiles rank whole milliseconds instead of tasks, which halves the time.
WITH levels AS (
    SELECT
        schedule, workload, tier, outcome,
        count(*) AS tasks,
        count(duration_s) AS timed,
        count(duration_s) FILTER (WHERE outcome IN ('pass', 'fail', 'abstain') OR reason = 'timeout') AS ranked,
        max(duration_s) AS duration_s,
        sum(duration_s) AS busy_s,
        count(cost_usd) AS priced,
        sum(cost_usd) AS cost_usd,
        count(escalated_from) AS escalated_to
    FROM tasks
    WHERE study IS NULL AND investigation IS NULL
    GROUP BY CAST(duration_s * 1000 AS INTEGER), schedule, tier, workload, outcome
),
totals AS (
    SELECT
        schedule, workload, tier,
        sum(tasks * (outcome IN ('pass', 'fail', 'abstain'))) AS n,
        sum(tasks * (outcome = 'pass')) AS passes,
        sum(tasks * (outcome = 'abstain')) AS abstentions,
        sum(tasks * (outcome = 'error')) AS errors,
        sum(tasks * (outcome = 'skipped')) AS skipped,
        sum(escalated_to) AS escalated_to,
        min(duration_s) FILTER (WHERE ranked AND place >= 0.5 * total) AS p50_duration_s,
        min(duration_s) FILTER (WHERE ranked AND place >= 0.95 * total) AS p95_duration_s,
        3600.0 * sum(timed * (outcome = 'pass')) / sum(busy_s) AS passes_per_hour,
        sum(cost_usd) AS cost_usd,
        sum(priced) AS priced_tasks,
        sum(cost_usd) / sum(priced * (outcome = 'pass')) AS cost_per_pass_usd
    FROM (
        SELECT *, sum(ranked) OVER by_duration AS place,
            sum(ranked) OVER (by_duration RANGE BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS total
        FROM levels
        WINDOW by_duration AS (PARTITION BY schedule, tier, workload ORDER BY duration_s)
    )
    GROUP BY schedule, tier, workload
)
SELECT
    schedule, workload, tier, n, passes, 1.0 * passes / n AS pass_rate, abstentions, errors, skipped,
    escalated_to, p50_duration_s, p95_duration_s, passes_per_hour, cost_usd, cost_per_pass_usd, priced_tasks
FROM totals
ORDER BY schedule, tier
