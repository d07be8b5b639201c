-- From a message to the agent's final answer. One whose last call asked for a tool may not be over.
SELECT
    max(conversation) AS conversation, turn, min(ts) AS ts, datetime(min(ts), 'unixepoch') AS time, gateway,
    coalesce(max(client) FILTER (WHERE step = 1), max(client)) AS client,
    coalesce(max(model) FILTER (WHERE step = 1), max(model)) AS model,
    count(*) AS calls, sum(waited_s) AS waited_s,
    -- The greatest of these belongs to its last call.
    nullif(max(step * 4 + CASE WHEN error IS NOT NULL THEN 0 WHEN tool_calls > 0 THEN 2 ELSE 1 END) % 4, 2) AS finished,
    CASE WHEN count(cost_usd) = count(*) FILTER (WHERE error IS NULL OR cost_usd IS NOT NULL) THEN sum(cost_usd) END AS cost_usd
FROM traffic
WHERE turn IS NOT NULL
GROUP BY turn, gateway
ORDER BY turn
