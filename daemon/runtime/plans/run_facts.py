"""What is written down when a run or a plan begins and ends: its facts, and how they differ from the last."""

import time
from contextlib import suppress
from importlib.metadata import version

from soakd.common.errors import SoakdError
from soakd.common.formatting import format_duration
from soakd.daemon.config import Config
from soakd.daemon.config.cron import longest_wait_s
from soakd.daemon.config.plan import Plan
from soakd.daemon.config.tier import THIS_MACHINE
from soakd.daemon.execution.machine.leases import Machines
from soakd.daemon.execution.machine.pace import WINDOW_S
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.sharing.owner import server_key
from soakd.daemon.execution.tasks.round import KEPT_PREFIX, note_loss
from soakd.daemon.runtime.schedules.lane import LANE_PREFIX
from soakd.daemon.samplers import files
from soakd.daemon.samplers.processes import boot_id
from soakd.daemon.workloads.base import fingerprint
from soakd.daemon.workloads.table import Unavailable
from soakd.health.caveats import REFUSED_KEY
from soakd.storage import queries
from soakd.storage.connection import Connection, reading
from soakd.storage.event_kinds import EventKind
from soakd.storage.files import STATE_SUFFIX, beside, make_private_folder
from soakd.storage.gaps import RUN_KEY
from soakd.storage.records import HostSample, Json, State
from soakd.storage.scope import GATEWAY_PREFIX, WATCH_PREFIX
from soakd.storage.traits import traits_record

_RUN_CHANGES = {
    "boot": (EventKind.REBOOTED, "host", "The machine was rebooted."),
    "kernel": (EventKind.KERNEL_CHANGED, "host", "Kernel {before} → {after}"),
    "version": (EventKind.SOAKD_VERSION_CHANGED, "soakd", "soakd {before} → {after}"),
}

_PARTS = 12


def begin_run(config: Config, recorder: Recorder, machines: Machines) -> None:
    root = config.host.root
    if recorder.state(queries.SIMULATED_KEY):
        raise SoakdError(f"{config.database} holds a simulated demo. Give the real run another `database`.")
    last = recorder.state(RUN_KEY)
    kernel = files.text(root / "proc/sys/kernel/osrelease").strip()
    facts = {"boot": boot_id(root), "kernel": kernel, "version": version("soakd")}
    with reading(config.database) as connection:
        last_samples = queries.newest(connection, HostSample)
        _restore_pace(connection, config, machines)
    if last.get("running"):
        gap = (
            f" Nothing was recorded for {format_duration(max(0, time.time() - last_samples[0].ts))}."
            if last_samples
            else ""
        )
        message = f"The last run was killed, lost power or could not write its database.{gap}"
        recorder.event(EventKind.UNCLEAN_STOP, "soakd", message)
    for name, (kind, subject, wording) in _RUN_CHANGES.items():
        if (before := last.get(name)) and (after := facts[name]) and before != after:
            recorder.event(
                kind, subject, wording.format(before=before, after=after), before=before, after=after
            )
    recorder.event(EventKind.STARTED, "soakd", f"soakd {facts['version']} started.")
    recorder.add(State(key=RUN_KEY, value={"first_ts": time.time()} | last | facts | {"running": True}))


def end_run(recorder: Recorder, why: str) -> None:
    recorder.event(EventKind.STOPPED, "soakd", f"Stopped: {why}.")
    recorder.add(State(key=RUN_KEY, value=recorder.state(RUN_KEY) | {"running": False}))


def _restore_pace(connection: Connection, config: Config, machines: Machines) -> None:
    """A restart does not renew the hour's allowance."""
    now = time.time()
    spells = [
        (ts + took_s, took_s, config.tiers[tier].machine_name(tier) if tier in config.tiers else THIS_MACHINE)
        for ts, tier, took_s in queries.work_between(connection, now - 2 * WINDOW_S, now)
    ]
    # Rewarming and fingerprints are no tasks. The last sample has their sum, which is spread over its hour.
    for last in queries.newest(connection, HostSample):
        hour = (s for end, s, machine in spells if machine == THIS_MACHINE and 0 <= last.ts - end < WINDOW_S)
        other_s = max(0, (last.busy_ratio or 0) * WINDOW_S - sum(hour))
        spells += [(last.ts - n * WINDOW_S / _PARTS, other_s / _PARTS, THIS_MACHINE) for n in range(_PARTS)]
    for end, took_s, machine in sorted(spells):
        machines[machine].pace.spend(took_s, ago_s=max(0, now - end))


def describe_tiers(config: Config, recorder: Recorder) -> None:
    _replace_all(recorder, "tier/", {name: _tier_facts(config, name) for name in config.tiers})


def begin_plan(plan: Plan, recorder: Recorder) -> None:
    config = plan.config
    schedules = {name: recorder.state(f"schedule/{name}") for name in config.schedules}
    for name, workload in plan.workloads.items():
        if not isinstance(workload, Unavailable):  # its series go on as they were, once it loads again
            schedules[name] = _schedule_facts(plan, name)
            recorder.add(traits_record(config.schedules[name].workload, workload.traits))
    for name, facts in schedules.items():
        last = recorder.state(f"schedule/{name}")
        if last and (before := last["input_hash"]) != (after := facts["input_hash"]):
            what = f"Workload version {last['version']} → {facts['version']}"
            message = what if last["version"] != facts["version"] else "Its options or its task file changed."
            recorder.event(EventKind.WORKLOAD_CHANGED, name, message, before=before, after=after)
        elif last and (before := last.get("grader_version", 1)) != (after := facts.get("grader_version", 1)):
            message = "Its grader changed, so its pass rates start a new baseline."
            recorder.event(EventKind.GRADER_CHANGED, name, message, before=before, after=after)
    _prepare_state_folders(plan, schedules, recorder)
    _replace_all(recorder, "schedule/", schedules)
    _replace_all(recorder, GATEWAY_PREFIX, {name: _gateway_facts(config, name) for name in config.gateways})
    # A tree that an earlier release watched has state of its own, and may since have left the config.
    watches: dict[str, Json] = {
        name: {} for name in recorder.state_names("tree/") if name not in ("soakd", *config.tiers)
    }
    _replace_all(
        recorder, WATCH_PREFIX, watches | {name: {"folder": bool(w.path)} for name, w in config.watch.items()}
    )
    recorder.add(State(key=RUN_KEY, value=recorder.state(RUN_KEY) | {"sampling_s": config.host.every}))

    hashes, last = _section_hashes(config), recorder.state("config")
    if changed := sorted(
        key for key in hashes.keys() | last.keys() if last and hashes.get(key) != last.get(key)
    ):
        recorder.event(
            EventKind.CONFIG_CHANGED, "soakd", f"Config changed: {', '.join(changed)}.", sections=changed
        )
    recorder.add(State(key="config", value=hashes))
    if recorder.state(REFUSED_KEY):
        recorder.add(State(key=REFUSED_KEY, value={}))


def refuse_plan(recorder: Recorder, message: str) -> None:
    recorder.event(EventKind.CONFIG_REJECTED, "soakd", message)
    recorder.add(State(key=REFUSED_KEY, value={"ts": time.time()}))


def _prepare_state_folders(plan: Plan, schedules: dict[str, Json], recorder: Recorder) -> None:
    """A database from the first release has no counts to miss, so a missing folder is all that tells."""
    for name, workload in plan.workloads.items():
        if workload.keeps_state and not recorder.state(key := f"{KEPT_PREFIX}{name}"):
            is_same = recorder.state(f"schedule/{name}").get("input_hash") == schedules[name]["input_hash"]
            if (
                is_same
                and recorder.state_names(f"{LANE_PREFIX}{name}/")
                and not workload.place.folder.exists()
            ):
                note_loss(recorder, name, f"Its folder {workload.place.folder} is gone.")
            recorder.add(State(key=key, value={"counts": {}}))
    with suppress(OSError):  # the workloads report a disk that is full
        make_private_folder(beside(plan.config.database, STATE_SUFFIX))


def _replace_all(recorder: Recorder, prefix: str, facts: dict[str, Json]) -> None:
    for name in {*recorder.state_names(prefix), *facts}:
        recorder.add(State(key=f"{prefix}{name}", value=facts.get(name, {})))


def _section_hashes(config: Config) -> Json:
    """Hashes only: `extra_body` and a command's arguments may hold anything."""
    # A short topic in a URL could be guessed from its hash.
    stated = config.model_dump(mode="json", exclude_defaults=True, exclude={"database", "listen", "notify"})
    for group in ("tiers", "watch", "schedules", "gateways"):
        stated |= {f"{group}.{name}": table for name, table in stated.pop(group, {}).items()}
    return {key: fingerprint(value) for key, value in stated.items()}


def _tier_facts(config: Config, name: str) -> Json:
    tier = config.tiers[name]
    return {
        **tier.model_dump(include={"api", "model", "context", "max_output_tokens", "daily_budget"}),
        "price": tier.price.model_dump(exclude_none=True) if tier.price else None,
        "url": None if tier.embedded else tier.base_url,
        "local": tier.machine_name(name) == THIS_MACHINE,
        "shared": tier.is_shared,
        "watch": config.tree_of(name),
    }


def _gateway_facts(config: Config, name: str) -> Json:
    url = config.gateways[name].url
    servers = {each: server_key(tier.base_url) for each, tier in config.tiers.items() if not tier.embedded}
    return {"url": url, "tiers": [each for each, server in servers.items() if server == server_key(url)]}


def _schedule_facts(plan: Plan, name: str) -> Json:
    schedule, workload = plan.config.schedules[name], plan.workloads[name]
    return {
        **schedule.model_dump(include={"workload", "tiers", "route"}),
        "version": workload.version,
        "grader_version": workload.grader_version,
        "calls_models": workload.calls_models,
        "is_synthetic": workload.own_use is None,
        "every_s": schedule.every,
        "longest_wait_s": longest_wait_s(schedule.cron) if schedule.cron else None,
        "input_hash": workload.input_hash(),
        "options": schedule.options.model_dump(mode="json", exclude=set(workload.private_options)),
    }
