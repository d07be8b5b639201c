-- Your own calls through a gateway, by day: their number, speed, tokens and cost.
-- Totals cover every call; medians cover the rows that `traffic` still has.
WITH origin AS (SELECT $origin AS ts),
calls AS (
    SELECT
        ts, gateway, client, model, status, error, 1 AS calls, truncated,
        prompt_tokens, cached_tokens, output_tokens, cost_usd, total_s,
        CASE WHEN error IS NULL AND cold IS NOT TRUE AND contended IS NOT TRUE THEN ttft_s END AS ttft_s,
        CASE WHEN error IS NULL AND cold IS NOT TRUE AND contended IS NOT TRUE THEN decode_tps END AS decode_tps
    FROM traffic
    UNION ALL
    SELECT
        ts, gateway, client, model, status, error, calls, truncated,
        prompt_tokens, cached_tokens, output_tokens, cost_usd, NULL, NULL, NULL
    FROM traffic_hours
),
-- Each day's times are ranked apart from its other columns, which is several times quicker.
totals AS (
    SELECT
        gateway, client, model, status, error, day, sum(calls) AS n,
        (SELECT ts FROM origin) + day * $step_s AS ts,
        json_group_array(CAST(round(ttft_s * 1e6) AS INTEGER)) FILTER (WHERE ttft_s IS NOT NULL) AS ttfts_us,
        json_group_array(CAST(round(total_s * 1e6) AS INTEGER)) FILTER (WHERE total_s IS NOT NULL) AS totals_us,
        count(ttft_s) AS ttfts, count(total_s) AS totals,
        avg(decode_tps) AS decode_tps,
        sum(prompt_tokens) AS prompt_tokens, sum(cached_tokens) AS cached_tokens,
        sum(output_tokens) AS output_tokens, sum(truncated) AS truncated, sum(cost_usd) AS cost_usd,
        coalesce(sum(calls) FILTER (WHERE cost_usd IS NOT NULL), 0) AS priced_calls
    FROM (SELECT *, max(0, CAST((ts - (SELECT ts FROM origin)) / $step_s AS INTEGER)) AS day FROM calls)
    GROUP BY day, gateway, client, model, status, error
),
daily AS (
    SELECT
        gateway, client, model, status, error, day, n, ts,
        decode_tps, prompt_tokens, cached_tokens, output_tokens, truncated, cost_usd, priced_calls,
        (
            SELECT avg(value) / 1e6 FROM (SELECT value, row_number() OVER (ORDER BY value) AS place FROM json_each(ttfts_us))
            WHERE place IN ((ttfts + 1) / 2, ttfts / 2 + 1)
        ) AS ttft_s,
        (
            SELECT avg(value) / 1e6 FROM (SELECT value, row_number() OVER (ORDER BY value) AS place FROM json_each(totals_us))
            WHERE place IN ((totals + 1) / 2, totals / 2 + 1)
        ) AS total_s
    FROM totals
)
SELECT
    gateway, client, model, status, error, day, datetime(ts, 'unixepoch') AS time, ts, n, ttft_s,
    round(ttft_s / first_value(ahead) OVER (
        PARTITION BY gateway, client, model, status, error,
            (SELECT max(d.ts) FROM decisions d WHERE d.rebaseline AND d.subject = daily.gateway AND d.ts <= daily.ts)
        ORDER BY ttft_s IS NULL, day
    ), 3) AS vs_baseline,
    total_s, decode_tps, prompt_tokens, cached_tokens, output_tokens, truncated, cost_usd, priced_calls
FROM (
    SELECT *, round(avg(ttft_s) OVER (PARTITION BY gateway, client, model, status, error $next_24_h), 9) AS ahead FROM daily
) daily
ORDER BY gateway, client, model, status, error, day
