"""For `soakd check`: whether the agents point at a gateway, and whether their calls arrive."""

import os
from collections.abc import Iterator
from contextlib import suppress

from soakd.common.errors import SoakdError
from soakd.daemon.config import Config, load_config
from soakd.daemon.config.loading import SERVICE_CONFIG
from soakd.daemon.install.agents.installed import installed_agents
from soakd.daemon.install.agents.pointing import other_agents, pointing
from soakd.daemon.runtime.control import channel as control
from soakd.health.arrivals import START_IT, Arrivals
from soakd.health.snapshot import take_snapshot
from soakd.storage.connection import reading, stored_revision

CheckLine = tuple[str, str, str]  # a mark, a name and a text


def check_arrivals(config: Config) -> Iterator[CheckLine]:
    if service := _service_in_place_of(config):
        config = service
        yield "", "", f"These are the gateways of the installed service, from {SERVICE_CONFIG}."
    agents = installed_agents()
    if not config.gateways:
        if agents:
            yield "none", "", "There is no gateway, so no agent is measured. See docs/gateway.md."
        return
    arrivals, next_step = _stored(config)
    for each in arrivals:
        yield "warn" if each.is_bypassed else "ok" if each.last_call_ts else "none", each.gateway, each.text
    if next_step:
        yield "next", "", next_step
    lasting = {each.gateway for each in arrivals if each.outlasts_the_daemon}
    first = "" if lasting >= config.gateways.keys() else "Once its gateway is kept up: "
    for agent in (pointing(each, config.gateways) for each in agents):
        for name in agent.through:
            if any(each.gateway == name and agent.agent in each.clients for each in arrivals):
                yield "ok", agent.agent, f"It points at {name}, and its calls arrive."
            else:
                text = f"It points at {name}, but has made no call there in 24 h. Was it restarted since?"
                yield "none", agent.agent, text
        yield from (("warn", agent.agent, first + text) for text in agent.changes)
        yield from (("none", agent.agent, text) for text in agent.remarks)
    if next_step:
        yield from (("", "", first + text) for text in other_agents(config.gateways, "Any other agent"))


def _service_in_place_of(config: Config) -> Config | None:
    """The config of a test run is found first, also once the service has taken over its gateways."""
    if os.access(SERVICE_CONFIG, os.R_OK) and control.is_running(config.database) is False:
        with suppress(SoakdError):
            if control.is_running((service := load_config(SERVICE_CONFIG)).database) is not False:
                return service
    return None


def _stored(config: Config) -> tuple[list[Arrivals], str | None]:
    running = control.is_running(config.database)
    if running is None and not os.access(config.database, os.R_OK):
        return (
            [],
            f"To see whether calls arrive, use sudo, or log in again to join the group of {config.database}.",
        )
    if not stored_revision(config.database):
        return [], START_IT
    with reading(config.database) as connection:
        now = take_snapshot(connection, running)
    return now.arrivals, now.next_step
