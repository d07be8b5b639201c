-- The size of each watched folder, by day.
WITH origin AS (SELECT coalesce((SELECT ts FROM run_start), (SELECT min(ts) FROM folder_samples)) AS ts),
daily AS (
    SELECT
        name, day, (SELECT ts FROM origin) + day * $step_s AS ts, count(size_bytes) AS n,
        max(size_bytes) AS max_bytes, max(files) AS max_files, avg(scan_s) AS mean_scan_s,
        min(disk_free_bytes) AS min_disk_free_bytes
    FROM (SELECT *, max(0, CAST((ts - (SELECT ts FROM origin)) / $step_s AS INTEGER)) AS day FROM folder_samples)
    GROUP BY name, day
)
SELECT
    name, day, datetime(ts, 'unixepoch') AS time, ts, n, max_bytes,
    round(max_bytes / first_value(ahead) OVER (
        PARTITION BY name,
            (SELECT max(d.ts) FROM decisions d WHERE d.rebaseline AND d.subject = name AND d.ts <= daily.ts)
        ORDER BY coalesce(max_bytes, 0) = 0, day
    ), 3) AS vs_baseline,
    max_files, mean_scan_s, min_disk_free_bytes
FROM (SELECT *, avg(max_bytes) OVER (PARTITION BY name $next_24_h) AS ahead FROM daily) daily
ORDER BY name, day
