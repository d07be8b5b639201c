"""A real Prometheus on loopback, and the dashboards' queries as Grafana would send them to it."""

import json
import math
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import httpx

from tests.support.programs import require

GRAFANA = Path(str(files("soakd") / "grafana")).resolve()
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(GRAFANA.glob("dashboards/*.json"))}
PANELS = [(name, panel) for name, dashboard in DASHBOARDS.items() for panel in dashboard["panels"]]
SCRAPE_INTERVAL_S = 30
PANEL_WIDTH_POINTS = 700


def panel_named(title):
    return next(panel for _, panel in PANELS if panel["title"] == title)


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, what, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


@dataclass
class Series:
    labels: dict
    points: list  # (ts, value), without NaN
    legend: str = ""

    @property
    def last(self):
        return self.points[-1][1]


def _table_cell(labels):
    """A table has no legend, so its row and column stand in for one."""
    rows = {"id": "{{id}}: {{title}}", "client": "{{client}}: {{cause}}"}
    return next((rows[key] for key in rows if key in labels), "{{schedule}} on {{tier}}") + " ({{instance}})"


@dataclass
class View:
    """What a person has chosen at the top of a dashboard."""

    end: float
    span_s: float
    instance: str = ".*"
    tier: str = ".*"
    window: str = "1d"
    least_step_s: int = SCRAPE_INTERVAL_S


class Server:
    """Anything that answers PromQL."""

    def __init__(self, url):
        self.url = url
        self._client = httpx.Client(base_url=url, trust_env=False, timeout=120)

    def answers(self, path):
        try:
            return self._client.get(path).is_success
        except httpx.TransportError:
            return False

    def get(self, path, **parameters):
        reply = self._client.get(f"/api/v1/{path}", params=parameters)
        assert reply.is_success, f"{parameters}: {reply.text}"
        return reply.json()["data"]

    def query(self, query, **parameters):
        found = []
        for row in self.get("query_range" if "step" in parameters else "query", query=query, **parameters)[
            "result"
        ]:
            points = [
                (ts, float(value)) for ts, value in row.get("values") or [row["value"]] if value != "NaN"
            ]
            if points:
                found.append(Series(row["metric"], points))
        return found

    def target(self, target, view, points=PANEL_WIDTH_POINTS):
        step = max(view.least_step_s, math.ceil(view.span_s / points))
        query = target["expr"]
        variables = {"instance": view.instance, "tier": view.tier, "window": view.window}
        for name, value in {**variables, "__interval": f"{step}s", "__range": f"{int(view.span_s)}s"}.items():
            query = query.replace(f"${name}", value)
        if target.get("instant"):
            found = self.query(query, time=view.end)
        else:
            found = self.query(query, start=view.end - view.span_s // step * step, end=view.end, step=step)
        for series in found:
            series.legend = target.get("legendFormat") or _table_cell(series.labels)
            for label, value in series.labels.items():
                series.legend = series.legend.replace(f"{{{{{label}}}}}", value)
        return found

    def panel(self, panel, view):
        """The series of each of its queries, by the query's letter."""
        points = panel.get("maxDataPoints", PANEL_WIDTH_POINTS)
        return {target["refId"]: self.target(target, view, points) for target in panel["targets"]}

    def empty_panels(self, view):
        return {panel["title"] for _, panel in PANELS if not any(self.panel(panel, view).values())}


@contextmanager
def serving(command, port, ready_path, log):
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            server = Server(f"http://127.0.0.1:{port}")
            wait_for(lambda: process.poll() is not None or server.answers(ready_path), command[0])
            assert process.poll() is None, log.read_text()
            yield server
        finally:
            process.kill()


def prometheus(folder, config=None):
    """Serves the blocks in folder/data, and scrapes what `config` says."""
    (folder / "prometheus.yml").write_text(json.dumps(config or {}))
    port = unused_port()
    command = [
        require("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--storage.tsdb.retention.time=90d",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    return serving(command, port, "/-/ready", folder / "prometheus.log")


def victoria_metrics(folder):
    port = unused_port()
    command = [
        require("victoria-metrics"),
        f"-storageDataPath={folder / 'victoria'}",
        f"-httpListenAddr=127.0.0.1:{port}",
        "-search.latencyOffset=1s",  # it hides the last 30 s otherwise
        "-search.disableCache",
    ]
    return serving(command, port, "/health", folder / "victoria.log")


def import_blocks(openmetrics, folder, block="162h"):
    """promtool reads the whole file once for each block."""
    command = [require("promtool"), "tsdb", "create-blocks-from", "openmetrics", "--quiet"]
    subprocess.run([*command, f"--max-block-duration={block}", openmetrics, folder / "data"], check=True)
