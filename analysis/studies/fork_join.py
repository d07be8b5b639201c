"""Whether a server gains from running branches at once."""

from statistics import median

from soakd.analysis.studies.results import UNKNOWN, Findings, Results, Table
from soakd.analysis.studies.sample import FEWEST_UNITS

_OVERLAP = 1.3  # calls generating at once, on average; some comes from reading their tokens late


def _arms(results: Results) -> dict[int, Results]:
    arms = sorted(results.design.arms, key=lambda arm: arm.swept["at_once"])
    return {arm.swept["at_once"]: rows for arm in arms if (rows := results.of(arm.name)).rows}


def proves_serial(results: Results) -> bool:
    """Told from when each call's tokens came, which a busy machine blurs less than it does a speed-up."""
    parallel = [rows for at_once, rows in _arms(results).items() if at_once > 1]
    overlaps = [value for rows in parallel for value in rows.sample("generating_at_once").values]
    return len(overlaps) >= FEWEST_UNITS and median(overlaps) < _OVERLAP


def judge(results: Results) -> Findings:
    findings, arms = Findings(), _arms(results)
    if not arms:
        return findings
    fewest = min(arms)
    gains = {at_once: arms[fewest].against(rows, "duration_s") for at_once, rows in arms.items()}
    real = {n: gain for n, gain in gains.items() if gain and gain.value > 1 and gain.found(len(arms) - 1)}
    if proves_serial(results):
        findings.conclusions.append(
            "The server is serial: it generates for one branch at a time. "
            "Run branches one by one, or give it more slots (OLLAMA_NUM_PARALLEL, --parallel, or an embedded "
            "tier's parallel key)."
        )
    elif real:
        top = max(gain.value for gain in real.values())
        enough = min(n for n, gain in real.items() if gain.value >= 0.9 * top)
        findings.conclusions.append(
            f"Run {enough} at once: the speed-up is {real[enough]}, and more adds little."
        )
    else:
        findings.conclusions.append("Running branches at once gives no measurable speed-up.")
    shown = ("queue_delay_s", "generating_at_once", "prompt_tokens")
    rows = [[str(n), str(gains[n] or UNKNOWN), *map(each.said, shown)] for n, each in arms.items()]
    heads = ["at once", "speed-up", "queue delay", "generating at once", "prompt tokens"]
    findings.tables.append(Table("Speed-up", heads, rows))
    return findings
