-- Each call of a turn, once for each cause of its wait.
SELECT
    t.id, t.turn, t.ts, t.gateway, t.client, t.model, w.key AS cause,
    json_extract(w.value, '$$[0]') AS seconds, json_extract(w.value, '$$[1]') AS detail,
    json_extract(w.value, '$$[2]') AS position, json_extract(w.value, '$$[3]') AS usd, t.estimated
FROM traffic t, json_each(t.waits) w
WHERE w.type = 'array'
