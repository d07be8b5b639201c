-- Each turn of your agent, from a message to its final answer: its calls, wait and cost.
-- One whose last call asked for a tool may not be over.
SELECT
    max(conversation) AS conversation, turn, min(ts) AS ts, datetime(min(ts), 'unixepoch') AS time, gateway,
    $client_of_turn AS client,
    $model_of_turn AS model,
    count(*) AS calls, sum(waited_s) AS waited_s,
    $finished AS finished,
    CASE WHEN count(cost_usd) = count(*) FILTER (WHERE error IS NULL OR cost_usd IS NOT NULL) THEN sum(cost_usd) END AS cost_usd,
    count(cost_usd) AS priced_calls
FROM traffic
WHERE turn IS NOT NULL
GROUP BY turn, gateway
ORDER BY turn
