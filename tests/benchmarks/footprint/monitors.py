"""Other monitors from Debian's packages, each set to watch this machine and its processes, and no more."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
import psutil

from tests.benchmarks.footprint.rig import repeating
from tests.support.prometheus import unused_port

SCRAPE_INTERVAL_S = 15
NETDATA_CONFIG = """
[global]
run as user = {user}
[directories]
config = {folder}
cache = {folder}
lib = {folder}
log = {folder}
[web]
mode = none
[health]
enabled = no
[ml]
enabled = no
[registry]
enabled = no
[statsd]
enabled = no
[plugins]
enable running new plugins = no
tc = no
apps = yes
"""


@contextmanager
def _running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield psutil.Process(process.pid)
            assert process.poll() is None, f"{command[0]} exited"
        finally:
            for member in reversed(family([psutil.Process(process.pid)])):
                member.kill()


@contextmanager
def scraping(url):
    """As Prometheus does: it asks for gzip, and keeps its connection for as long as the server does."""
    with (
        httpx.Client(trust_env=False, timeout=60, limits=httpx.Limits(keepalive_expiry=None)) as client,
        repeating(lambda: client.get(url).raise_for_status(), SCRAPE_INTERVAL_S),
    ):
        yield


def family(roots):
    return [member for root in roots for member in (root, *root.children(recursive=True))]


def _netdata(stack, folder):
    """With no network at all: it would otherwise look for its cloud, and for services on this machine."""
    (folder / "cloud.d").mkdir(parents=True)
    (folder / "cloud.d/cloud.conf").write_text("[global]\nenabled = no\n")
    (folder / ".opt-out-from-anonymous-statistics").touch()
    config = folder / "netdata.conf"
    config.write_text(NETDATA_CONFIG.format(folder=folder, user=psutil.Process().username()))
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    return [stack.enter_context(_running(*offline, "netdata", "-D", "-c", config, "-P", folder / "pid"))]


def _exporters(stack, folder):
    (config := folder / "processes.yml").write_text("process_names: [{name: '{{.Comm}}', cmdline: ['.+']}]")
    commands = (
        ["prometheus-node-exporter", "--no-collector.systemd"],
        ["prometheus-process-exporter", f"--config.path={config}"],
    )
    processes = []
    for command in commands:
        address = f"127.0.0.1:{unused_port()}"
        processes.append(stack.enter_context(_running(*command, f"--web.listen-address={address}")))
        stack.enter_context(scraping(f"http://{address}/metrics"))
    return processes


EXPORTERS = "node_exporter with process-exporter"
MONITORS = {
    "Netdata": (_netdata, ["netdata", "bwrap"]),
    EXPORTERS: (_exporters, ["prometheus-node-exporter", "prometheus-process-exporter"]),
}


@contextmanager
def monitors(folder):
    """The processes of each, by name; none for one that is not installed."""
    folder.mkdir(parents=True)
    with ExitStack() as stack:
        yield {
            name: start(stack, folder) if all(map(shutil.which, programs)) else []
            for name, (start, programs) in MONITORS.items()
        }
