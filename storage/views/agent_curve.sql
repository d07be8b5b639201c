-- How your agent did, by day: the wait of a turn, the turns that finish, flawed replies and the cost.
-- A turn counts where it began. Where old rows were thinned, waits and shares are of the `n` turns kept.
WITH origin AS (SELECT $origin AS ts),
whole_turns AS (
    SELECT
        $client_of_turn AS client,
        $model_of_turn AS model,
        max(0, CAST((min(ts) - (SELECT ts FROM origin)) / $step_s AS INTEGER)) AS day,
        sum(waited_s) AS waited_s, $finished AS finished, $turn_weight AS weight
    FROM traffic
    WHERE turn IS NOT NULL
    GROUP BY turn, gateway
),
ranked AS (
    SELECT
        *,
        sum(weight * (waited_s IS NOT NULL)) OVER (days ROWS UNBOUNDED PRECEDING) AS place,
        sum(weight * (waited_s IS NOT NULL)) OVER (days ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS timed
    FROM whole_turns
    WINDOW days AS (PARTITION BY day, client, model ORDER BY waited_s)
),
of_turns AS (
    SELECT
        day, client, model, count(*) AS n,
        (min(waited_s) FILTER (WHERE place >= (timed + 1) / 2) + min(waited_s) FILTER (WHERE place > timed / 2)) / 2 AS p50_wait_s,
        min(waited_s) FILTER (WHERE place >= 0.95 * timed) AS p95_wait_s,
        1.0 * sum(weight * finished) / sum(weight * (finished IS NOT NULL)) AS finished_ratio,
        sum(weight * (finished IS NULL)) AS open_turns
    FROM ranked
    GROUP BY day, client, model
),
parts AS (
    SELECT
        max(0, CAST((ts - (SELECT ts FROM origin)) / $step_s AS INTEGER)) AS day, client, model, max(gateway) AS gateway,
        count(*) AS calls, 0 AS thinned, count(cost_usd) AS priced, sum(cost_usd) AS cost_usd,
        sum($is_reply * $call_weight) AS replies, sum($is_flawed * $call_weight) AS flawed,
        sum(step IS 1 AND rowid > $summed_rowid) AS turns
    FROM traffic
    GROUP BY 1, 2, 3
    UNION ALL
    SELECT
        max(0, CAST((ts - (SELECT ts FROM origin)) / $step_s AS INTEGER)), client, model, gateway,
        calls, calls, calls * (cost_usd IS NOT NULL), cost_usd, 0, 0, 0
    FROM traffic_hours
    UNION ALL
    SELECT max(0, CAST((ts + 1 - (SELECT ts FROM origin)) / $step_s AS INTEGER)), client, model, gateway, 0, 0, 0, NULL, 0, 0, turns
    FROM wait_hours WHERE cause IS NULL
),
of_calls AS (
    SELECT
        day, client, $model AS model, max(gateway) AS gateway, sum(calls) AS calls, sum(thinned) AS thinned,
        sum(priced) AS priced_calls, sum(cost_usd) AS cost_usd, 1.0 * sum(flawed) / sum(replies) AS flawed_ratio,
        sum(turns) AS counted_turns
    FROM parts
    GROUP BY 1, 2, 3
),
daily AS (
    SELECT
        c.*, (SELECT ts FROM origin) + c.day * $step_s AS ts, coalesce(t.n, 0) AS n,
        CASE WHEN c.thinned THEN c.counted_turns ELSE coalesce(t.n, 0) END AS turns,
        p50_wait_s, p95_wait_s, finished_ratio, coalesce(open_turns, 0) AS open_turns
    FROM of_calls c LEFT JOIN of_turns t ON t.day = c.day AND t.client IS c.client AND t.model IS c.model
)
SELECT
    client, model, day, datetime(ts, 'unixepoch') AS time, ts, n, turns, p50_wait_s, p95_wait_s,
    round(p50_wait_s / first_value(ahead) OVER (
        PARTITION BY client, model,
            (SELECT max(d.ts) FROM decisions d WHERE d.rebaseline AND d.subject = daily.gateway AND d.ts <= daily.ts)
        ORDER BY p50_wait_s IS NULL, day
    ), 3) AS vs_baseline,
    finished_ratio, open_turns, flawed_ratio, cost_usd, calls, priced_calls
FROM (SELECT *, round(avg(p50_wait_s) OVER (PARTITION BY client, model $next_24_h), 9) AS ahead FROM daily) daily
ORDER BY client, model, day
