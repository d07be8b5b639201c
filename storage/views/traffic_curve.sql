-- The owner's own calls, by day. Totals cover every call; medians cover the rows that `traffic` still has.
WITH origin AS (
    SELECT coalesce((SELECT ts FROM run_start),
        (SELECT min(ts) FROM (SELECT min(ts) AS ts FROM traffic UNION SELECT min(ts) FROM traffic_hours))) AS ts
),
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
ranked AS (
    SELECT
        *,
        row_number() OVER (days ORDER BY ttft_s NULLS LAST) AS ttft_place, count(ttft_s) OVER days AS ttfts,
        row_number() OVER (days ORDER BY total_s NULLS LAST) AS total_place, count(total_s) OVER days AS totals
    FROM (SELECT *, max(0, CAST((ts - (SELECT ts FROM origin)) / 86400 AS INTEGER)) AS day FROM calls)
    WINDOW days AS (PARTITION BY day, gateway, client, model, status, error)
),
daily AS (
    SELECT
        gateway, client, model, status, error, day, sum(calls) AS n,
        (SELECT ts FROM origin) + day * 86400 AS ts,
        avg(ttft_s) FILTER (WHERE ttft_place IN ((ttfts + 1) / 2, ttfts / 2 + 1)) AS ttft_s,
        avg(total_s) FILTER (WHERE total_place IN ((totals + 1) / 2, totals / 2 + 1)) AS total_s,
        avg(decode_tps) AS decode_tps,
        sum(prompt_tokens) AS prompt_tokens, sum(cached_tokens) AS cached_tokens,
        sum(output_tokens) AS output_tokens, sum(truncated) AS truncated, sum(cost_usd) AS cost_usd,
        coalesce(sum(calls) FILTER (WHERE cost_usd IS NOT NULL), 0) AS priced_calls
    FROM ranked
    GROUP BY day, gateway, client, model, status, error
)
SELECT
    gateway, client, model, status, error, day, datetime(ts, 'unixepoch') AS time, ts, n, ttft_s,
    round(ttft_s / first_value(ttft_s) OVER (
        PARTITION BY gateway, client, model, status, error,
            (SELECT max(d.ts) FROM decisions d WHERE d.rebaseline AND d.subject = daily.gateway AND d.ts <= daily.ts)
        ORDER BY ttft_s IS NULL, day
    ), 3) AS vs_baseline,
    total_s, decode_tps, prompt_tokens, cached_tokens, output_tokens, truncated, cost_usd, priced_calls
FROM daily
ORDER BY gateway, client, model, status, error, day
