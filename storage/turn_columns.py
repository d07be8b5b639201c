"""What a turn and a flawed reply are, once, for the views and for every query. It imports no table."""

from soakd.storage.records import USUAL_TAG

KEPT_ONE_IN = 16  # of old turns, for medians and baselines
AGED_KEY, SUMMED_KEY = "traffic_aged", "waits_summed"  # in `state`: up to which `rowid` that was done
_ROWID = "coalesce((SELECT json_extract(value, '$.rowid') FROM state WHERE key = '{}'), 0)"
SUMMED_ROWID = _ROWID.format(SUMMED_KEY)

# Older rows have both forms of a name.
MODEL = (
    f"CASE WHEN model LIKE '%{USUAL_TAG}' THEN substr(model, 1, length(model) - {len(USUAL_TAG)}) "
    "ELSE model END"
)
# Days and hours count from here, so that no hour spans two days.
ORIGIN = """coalesce((SELECT ts FROM run_start),
    (SELECT min(ts) FROM (SELECT min(ts) AS ts FROM traffic UNION SELECT min(ts) FROM traffic_hours)))"""
IS_REPLY = "(turn IS NOT NULL AND (error IS NULL OR flaw IS NOT NULL))"
IS_FLAWED = "(turn IS NOT NULL AND flaw IS NOT NULL)"

# These are over the calls of one turn. It belongs to the client and model of its first call.
CLIENT_OF_TURN = "coalesce(max(client) FILTER (WHERE step = 1), max(client))"
MODEL_OF_TURN = f"coalesce(max({MODEL}) FILTER (WHERE step = 1), max({MODEL}))"
# The greatest of these belongs to its last call. If that asked for a tool, the turn may not be over.
FINISHED = (
    "nullif(max(step * 4 + CASE WHEN error IS NOT NULL THEN 0 WHEN tool_calls > 0 THEN 2 ELSE 1 END) % 4, 2)"
)


def weight(rowid: str) -> str:
    """How many calls a row stands for, or turns if it is the first of one."""
    return f"CASE WHEN {rowid} <= {_ROWID.format(AGED_KEY)} THEN {KEPT_ONE_IN} ELSE 1 END"


FOR_VIEWS = {
    "origin": ORIGIN,
    "summed_rowid": SUMMED_ROWID,
    "model": MODEL,
    "is_reply": IS_REPLY,
    "is_flawed": IS_FLAWED,
    "client_of_turn": CLIENT_OF_TURN,
    "model_of_turn": MODEL_OF_TURN,
    "finished": FINISHED,
    "call_weight": weight("rowid"),
    "turn_weight": weight("min(rowid)"),
}
