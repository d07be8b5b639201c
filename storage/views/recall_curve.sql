-- How often each store finds a fact, by the fact's age and by day.
-- Each age has its own baseline, since a longer run holds older facts.
-- The agent's own notes have the bands of common/note_ages.py.
WITH asked AS (
    SELECT
        coalesce(r.schedule, t.schedule) AS schedule, r.store, r.store_items, r.retrieved, r.assemble_s, r.error,
        r.kind IS 'note' AS is_note, r.lost,
        CAST((coalesce(r.ts, t.ts) - (SELECT ts FROM run_start)) / $step_s AS INTEGER) AS day,
        CASE
            WHEN r.kind = 'note' AND r.fact_age_s < 86400 THEN 0
            WHEN r.kind = 'note' AND r.fact_age_s >= 7776000 THEN 7776000
            WHEN r.kind = 'note' AND r.fact_age_s >= 2592000 THEN 2592000
            WHEN r.fact_age_s < 600 THEN 0
            WHEN r.fact_age_s < 3600 THEN 600
            WHEN r.fact_age_s < 21600 THEN 3600
            WHEN r.fact_age_s < 86400 THEN 21600
            WHEN r.fact_age_s < 259200 THEN 86400
            WHEN r.fact_age_s < 604800 THEN 259200
            WHEN r.fact_age_s < 1209600 THEN 604800
            WHEN r.fact_age_s >= 1209600 THEN 1209600
        END AS min_age_s,
        CASE WHEN r.retrieved IS NOT FALSE AND t.outcome IN ('pass', 'fail', 'abstain') THEN t.outcome = 'pass' END
            AS answered
    FROM recalls r LEFT JOIN tasks t ON t.id = r.task_id
    WHERE (r.fact_age_s IS NOT NULL OR r.kind = 'own') AND t.study IS NULL AND coalesce(r.arm, t.arm) IS NOT 'control'
),
daily AS (
    SELECT
        schedule, store, is_note, min_age_s, day,
        (SELECT ts FROM run_start) + day * $step_s AS ts,
        count(retrieved) AS n,
        avg(retrieved) AS retrieved_ratio,
        count(error) AS store_errors,
        count(answered) AS answers,
        avg(answered) AS answered_ratio,
        max(store_items) AS store_items,
        avg(assemble_s) AS mean_assemble_s,
        sum(iif(is_note, lost IS 'crowded_out', NULL)) AS crowded_out,
        sum(iif(is_note, lost IS 'dropped', NULL)) AS dropped
    FROM asked
    GROUP BY day, min_age_s, schedule, store, is_note
)
SELECT
    schedule, store,
    CASE min_age_s
        WHEN 0 THEN iif(is_note, 'under 1 d', 'under 10 min')
        WHEN 600 THEN '10-60 min' WHEN 3600 THEN '1-6 h' WHEN 21600 THEN '6-24 h'
        WHEN 86400 THEN '1-3 d' WHEN 259200 THEN '3-7 d' WHEN 604800 THEN '7-14 d'
        WHEN 1209600 THEN iif(is_note, '14-30 d', 'over 14 d')
        WHEN 2592000 THEN '30-90 d' WHEN 7776000 THEN 'over 90 d' ELSE 'unknown'
    END AS fact_age,
    min_age_s, day, datetime(ts, 'unixepoch') AS time, ts, n, retrieved_ratio,
    round(retrieved_ratio / first_value(ahead) OVER (
        PARTITION BY schedule, store, is_note, min_age_s,
            (SELECT max(d.ts) FROM decisions d WHERE d.rebaseline AND d.subject = schedule AND d.ts <= daily.ts)
        ORDER BY n = 0, day
    ), 3) AS vs_baseline,
    store_errors, answers, answered_ratio, store_items, mean_assemble_s, crowded_out, dropped
FROM (
    SELECT *, round(avg(retrieved_ratio) OVER (PARTITION BY schedule, store, is_note, min_age_s $next_24_h), 9) AS ahead FROM daily
) daily
ORDER BY schedule, store, min_age_s, day
