-- The host's headroom, swap traffic and memory stalls, by day.
-- Percentiles rank levels (a MiB, a hundredth of a percent) instead of samples, which halves the time.
WITH headroom AS (
    SELECT
        CAST((ts - (SELECT ts FROM run_start)) / $step_s AS INTEGER) AS day,
        min(mem_available_bytes) AS bytes,
        count(*) AS samples,
        count(mem_available_bytes) AS known
    FROM host_samples
    GROUP BY day, mem_available_bytes >> 20
),
available AS (
    SELECT
        day,
        (SELECT ts FROM run_start) + day * $step_s AS ts,
        sum(samples) AS n,
        min(bytes) FILTER (WHERE place >= 0.5 * total) AS p50_available_bytes,
        min(bytes) AS min_available_bytes
    FROM (
        SELECT *, sum(known) OVER (PARTITION BY day ORDER BY bytes) AS place,
            sum(known) OVER (PARTITION BY day) AS total
        FROM headroom
    )
    GROUP BY day
),
stalls AS (
    SELECT
        CAST((ts - (SELECT ts FROM run_start)) / $step_s AS INTEGER) AS day,
        max(memory_stall_ratio) AS ratio,
        count(memory_stall_ratio) AS known,
        max(swap_used_bytes) AS swap_used_bytes,
        max(zram_stored_bytes) AS zram_stored_bytes,
        max(zram_ram_bytes) AS zram_ram_bytes,
        sum(swap_in_bytes_per_s + swap_out_bytes_per_s) AS traffic,
        count(swap_in_bytes_per_s + swap_out_bytes_per_s) AS traffic_samples,
        sum(oom_kills) AS oom_kills
    FROM host_samples
    GROUP BY day, CAST(memory_stall_ratio * 10000 AS INTEGER)
),
swap AS (
    SELECT
        day,
        max(swap_used_bytes) AS max_swap_used_bytes,
        max(zram_stored_bytes) AS max_zram_stored_bytes,
        max(zram_ram_bytes) AS max_zram_ram_bytes,
        1.0 * sum(traffic) / sum(traffic_samples) AS mean_swap_bytes_per_s,
        min(ratio) FILTER (WHERE place >= 0.5 * total) AS p50_stall_ratio,
        min(ratio) FILTER (WHERE place >= 0.95 * total) AS p95_stall_ratio,
        sum(oom_kills) AS oom_kills
    FROM (
        SELECT *, sum(known) OVER (PARTITION BY day ORDER BY ratio) AS place,
            sum(known) OVER (PARTITION BY day) AS total
        FROM stalls
    )
    GROUP BY day
)
SELECT
    day, datetime(ts, 'unixepoch') AS time, ts, n, p50_available_bytes, min_available_bytes,
    round(p50_available_bytes / first_value(ahead) OVER (
        PARTITION BY
            (SELECT max(d.ts) FROM decisions d WHERE d.rebaseline AND d.subject = 'host' AND d.ts <= available.ts)
        ORDER BY p50_available_bytes IS NULL, day
    ), 3) AS vs_baseline,
    max_swap_used_bytes, max_zram_stored_bytes, max_zram_ram_bytes, mean_swap_bytes_per_s,
    p50_stall_ratio, p95_stall_ratio, oom_kills
FROM (
    SELECT *, round(avg(p50_available_bytes) OVER ($next_24_h), 9) AS ahead FROM available
) available JOIN swap USING (day)
ORDER BY day
