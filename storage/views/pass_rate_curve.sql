-- The share of graded tasks that pass, by day.
-- Errors and skips stay out of it, as do the turns in which a conversation only tells a fact.
WITH daily AS (
    SELECT
        tier, schedule, arm, workload_version, day,
        (SELECT ts FROM run_start) + day * $step_s AS ts,
        sum(outcome IN ('pass', 'fail', 'abstain')) AS n,
        sum(outcome = 'pass') AS passes,
        1.0 * sum(outcome = 'pass') / sum(outcome IN ('pass', 'fail', 'abstain')) AS pass_rate,
        sum(outcome = 'abstain') AS abstentions,
        sum(outcome = 'error') AS errors,
        sum(outcome = 'skipped') AS skipped
    FROM (
        SELECT *, CAST((ts - (SELECT ts FROM run_start)) / $step_s AS INTEGER) AS day FROM tasks
        WHERE study IS NULL AND investigation IS NULL
            AND id NOT IN (SELECT task_id FROM conversation_turns WHERE kind = 'tell')
    )
    GROUP BY day, tier, schedule, arm, workload_version
),
restarts_of_baselines AS (
    SELECT ts, subject FROM decisions WHERE rebaseline
    UNION SELECT ts, subject FROM events WHERE kind IN ('grader_changed', 'workload_changed', 'state_lost')
)
SELECT
    tier, schedule, arm, workload_version, day, datetime(ts, 'unixepoch') AS time, ts, n, passes, pass_rate,
    round(pass_rate / first_value(ahead) OVER (
        PARTITION BY tier, schedule, arm, workload_version,
            (SELECT max(r.ts) FROM restarts_of_baselines r WHERE r.subject IN (daily.tier, daily.schedule) AND r.ts <= daily.ts)
        ORDER BY n = 0, day
    ), 3) AS vs_baseline,
    abstentions, errors, skipped
FROM (
    SELECT *, round(avg(pass_rate) OVER (PARTITION BY tier, schedule, arm, workload_version $next_24_h), 9) AS ahead FROM daily
) daily
ORDER BY tier, schedule, arm, day
