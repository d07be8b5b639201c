"""What `soakd status` prints: one screen, with incidents first."""

import shutil
import sys
import textwrap
from collections import Counter

from soakd.common.formatting import Unit, count, format_duration, format_size, moment, seconds, speed
from soakd.common.terminal import local_time, one_line, print_table, say
from soakd.common.units import DAY, HOUR
from soakd.exporters.agent_wording import how_it_did
from soakd.health.not_judged import not_judged
from soakd.health.snapshot import Snapshot, TierNow, TierSpeed, under_way
from soakd.health.state import ending, next_step
from soakd.health.tracker import FACT, active, evidence_key
from soakd.storage.traffic import TrafficDay

_MOST_INCIDENTS, _MOST_UNKNOWNS, _MOST_SUSPECTED, _MOST_EVENTS, _MOST_MODELS = 4, 3, 2, 3, 2
_MOST_SUGGESTIONS = 2


def show_status(now: Snapshot) -> None:
    health, unknown = now.health, now.health.unknowns
    if now.simulated:
        say("SIMULATED DATA: this is a demo, and no measurement.")
    say(one_line(health.headline))
    for incident in health.open[:_MOST_INCIDENTS]:
        _item(f"#{incident.id}", incident.title + ("" if active(incident) else " (recovering)"))
        step = next_step(incident)
        left = format_duration(max(0, incident.wall_ts - now.ts)) if incident.wall_ts else None
        _item("", f"It may reach its limit in {left}. {step}" if left else step)
    for text in unknown[:_MOST_UNKNOWNS]:
        _item("?", f"Unknown: {text}")
    for verdict in health.suspected[:_MOST_SUSPECTED]:
        _item("?", f"Not yet confirmed: {verdict.explanation.partition('. ')[0]}")
    limits = ((health.open, _MOST_INCIDENTS), (unknown, _MOST_UNKNOWNS), (health.suspected, _MOST_SUSPECTED))
    if left_out := sum(max(0, len(items) - most) for items, most in limits):
        _item("", f"And {left_out} more.")
    for line in under_way(now.investigations)[:_MOST_SUSPECTED]:
        _item("?", line)
    for capture in now.captures:
        where, until = capture["gateway"], moment(capture["until"])
        _item("!", f"A capture is writing the text of the calls through {where} to a file, until {until}.")
    for line in now.caveats.lines:
        _item("!", line)
    _show_agents(now)
    _show_advice(now)
    _show_tiers(now)
    _show_gateways(now)
    _show_machine(now)
    _show_run(now)
    for line in [*_failures(now)[:1], *_events(now)[:_MOST_EVENTS]]:
        say(one_line(f"Latest: {line}", 160))
    tally = Counter(verdict.state.replace("_", " ") for verdict in health.verdicts)
    states = ", ".join(f"{number} {state}" for state, number in sorted(tally.items())) or "none yet"
    closed = len(health.past)
    say(f"Verdicts (--verdicts): {states}" + (f"; {count(closed, 'past incident')}" if closed else ""))


def _show_agents(now: Snapshot) -> None:
    used = [agent for agent in now.agents.each if agent.latest.turns]
    for agent in used[:_MOST_MODELS]:
        _wrapped(f"{agent.name} in 24 h: {how_it_did(agent)}.", "")
    if others := used[_MOST_MODELS:]:
        turns = count(sum(agent.latest.turns for agent in others), "turn")
        _item("", f"And {turns} of other clients or models, which --json lists.")


def _show_advice(now: Snapshot) -> None:
    for each in now.suggestions[:_MOST_SUGGESTIONS]:
        _item("*", f"{'Mended' if each.mended else 'Suggestion'}: {each.text}")
        if each.advice:
            _item("", each.advice)
    if left_out := len(now.suggestions[_MOST_SUGGESTIONS:]):
        _item("", f"And {left_out} more. `soakd why` shows where the wait went.")
    if now.next_step:
        _item(">", f"Next: {now.next_step}")


def _item(mark: str, text: str) -> None:
    _wrapped(text, f"  {mark:<4}")


def _wrapped(text: str, start: str) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    say(textwrap.fill(one_line(text, 1000), width, initial_indent=start, subsequent_indent=" " * 6))


def _show_tiers(now: Snapshot) -> None:
    say("")
    if now.tasks_since is None:
        say("No tasks yet.")
        return
    newest_ts = max(tier.last_ts or 0 for tier in now.tiers)
    period = _period(newest_ts, now.ts) if now.covers_a_day else f"since {moment(now.tasks_since)}"
    columns = ["tier", "first token", "decoding", "window", f"passed {period}", "errors", "last task"]
    print_table(columns, [_tier_row(tier, now.ts) for tier in now.tiers])


def _beside_baseline(figure: TierSpeed, unit: Unit) -> str:
    if figure.present is None:
        return "-"
    was = figure.baseline if figure.state == "degrading" else None
    return unit(figure.present) + (f" (was {unit(was).removesuffix(' tok/s')})" if was else "")


def _tier_row(tier: TierNow, ts: float) -> list[str]:
    return [
        tier.tier,
        _beside_baseline(tier.ttft_s, seconds),
        _beside_baseline(tier.decode_tps, speed),
        f"{tier.context_tokens:,}" if tier.context_tokens else "-",
        f"{tier.outcomes['pass']}/{tier.graded}",
        str(tier.outcomes["error"]),
        f"{format_duration(round(max(1, ts - tier.last_ts)))} ago" if tier.last_ts else "-",
    ]


def _period(newest_ts: float, ts: float) -> str:
    """Figures are of the day up to the newest row, which may be long ago."""
    return "in 24 h" if ts - newest_ts < HOUR else f"since {moment(newest_ts - DAY)}"


def _show_gateways(now: Snapshot) -> None:
    health, ts = now.health, now.ts
    period = _period(max((day.last_ts for day in now.traffic), default=ts), ts)
    for gateway in now.gateways:
        key = evidence_key(gateway.gateway, "gateway")
        down = next((each for each in health.open if key in each.evidence and active(each, FACT)), None)
        state = f"down (#{down.id})" if down else "up" if now.running else "unknown without the daemon"
        calls = f"{count(gateway.calls, 'call')} {period}" if gateway.calls else f"no calls {period}"
        where = f" to {gateway.url}: {state}" if gateway.url else ": no longer in the config"
        say(
            one_line(
                f"Gateway {gateway.gateway}{where}, {calls}"
                + f", {gateway.errors:,} failed" * bool(gateway.errors)
            )
        )
        for each in now.arrivals:
            if each.gateway == gateway.gateway and each.around_text:
                say(f"  {one_line(each.around_text, 300)}")
        shown = [day for day in now.traffic if day.gateway == gateway.gateway][:_MOST_MODELS]
        for day in shown:
            say(f"  {one_line(_traffic_line(day, period, ts), 300)}")
        if shown and (others := gateway.models - len(shown)):
            left_out = gateway.calls - sum(day.calls for day in shown)
            say(f"  And {count(left_out, 'call')} to {count(others, 'other model')}.")


def _traffic_line(day: TrafficDay, period: str, ts: float) -> str:
    facts = [
        f"{count(day.calls, 'call')} {period}",
        day.errors and f"{day.errors:,} failed",
        day.ttft_s and f"first token {seconds(day.ttft_s)}",
        day.decode_tps and speed(day.decode_tps),
        f"last {format_duration(round(max(1, ts - day.last_ts)))} ago",
    ]
    model = day.model or "an unnamed model"
    return f"Through {day.gateway} to {model}: {', '.join(fact for fact in facts if isinstance(fact, str))}"


def _show_machine(now: Snapshot) -> None:
    if host := now.host:
        sizes = {
            "memory available": host.mem_available_bytes,
            "swap used": host.swap_used_bytes or None,
            "in zram": host.zram_ram_bytes or None,
            "GPU memory used": host.gpu_used_bytes,
            "disk free": host.disk_free_bytes,
        }
        facts = [f"{format_size(size)} {name}" for name, size in sizes.items() if size is not None]
        say(f"Host: {', '.join(facts) or 'cannot be read'}")
    trees = [
        f"{tree.name}: {'cannot be read' if tree.processes else 'not running'}"
        if tree.anon_bytes is None
        else f"{tree.name}: {format_size(tree.anon_bytes + (tree.swap_bytes or 0))}"
        for tree in now.processes
    ]
    if trees:
        say(f"Memory held: {', '.join(trees)}")
    if host and host.busy_ratio is not None:
        say(f"soakd's work took {host.busy_ratio:.1%} of the hour before {local_time(host.ts)}")


def _show_run(now: Snapshot) -> None:
    states = {True: "running", False: "not running", None: "unknown (its socket is not open to you)"}
    facts = [
        states[now.running],
        *([f"paused for {format_duration(now.paused_for_s)} more"] if now.paused_for_s else []),
        *(f"{tier} has used ${usd:.4f} of today's budget" for tier, usd in now.spent_today_usd.items()),
    ]
    say(f"Daemon: {', '.join(facts)}")


def show_details(now: Snapshot) -> None:
    health = now.health
    if health.incidents:
        say("\nIncidents")
    for incident in health.incidents:
        end = next_step(incident) if incident.closed_ts is None else f"{ending(incident)}."
        _item(f"#{incident.id}", f"{incident.title}. {incident.explanation} {end}")
    if health.verdicts:
        say(f"\nVerdicts at {local_time(health.verdicts[0].ts)}")
    for verdict in health.verdicts:
        _item("", f"{verdict.state.upper().replace('_', ' ')}  {verdict.explanation}")
    for title, lines in (("failures (`soakd trace ID` shows one)", _failures(now)), ("events", _events(now))):
        if lines:
            say("\n  ".join([f"\nLatest {title}", *lines]))
    say("\nStored, but not judged")
    for reason, columns in not_judged().items():
        _item("", f"{', '.join(columns)}: {reason}.")


def _failures(now: Snapshot) -> list[str]:
    return [
        f"{moment(t.ts)}  task {t.id}, {t.schedule} on {t.tier}: {t.outcome} ({t.reason})"
        for t in now.failures
    ]


def _events(now: Snapshot) -> list[str]:
    return [f"{moment(event.ts)}  {event.subject}: {one_line(event.message)}" for event in now.events]
