import json
import os
import re
import stat
import subprocess
from pathlib import Path
from string import Template

import yaml

from soakd.analysis.signals.catalogue import SIGNALS
from soakd.daemon.config import Config
from soakd.exporters.grafana import write_stack
from soakd.exporters.metrics import backfill, catalog
from tests.support.programs import require
from tests.support.prometheus import GRAFANA, SCRAPE_INTERVAL_S

RULE_TESTS = Path(__file__).with_name("alerts_test.yml")


def read(name):
    return yaml.safe_load((GRAFANA / name).read_text())


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_promtool_accepts_the_config_and_the_rules_pass_their_tests():
    run(require("promtool"), "check", "config", GRAFANA / "prometheus/prometheus.yml")
    run(require("promtool"), "test", "rules", RULE_TESTS)


def test_every_alert_is_tested_and_reads_metrics_that_exist():
    names = {family.name for family in catalog.FAMILIES}
    for rule in read("prometheus/alerts.yml")["groups"][0]["rules"]:
        assert rule["alert"] in RULE_TESTS.read_text()
        assert set(re.findall(r"soakd_\w+", rule["expr"])) <= names
        for signals in re.findall(r'signal=~?"(.*?)"', rule["expr"]):
            assert set(signals.split("|")) <= set(SIGNALS)


def test_the_exported_stack_is_pinned_on_loopback_and_keeps_a_long_run(tmp_path):
    write_stack(tmp_path)
    stack = json.loads(
        run(require("docker-compose"), "-f", tmp_path / "compose.yaml", "config", "--format=json")
    )
    for service in stack["services"].values():
        assert re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert "ports" not in service
        assert all(Path(each["source"]).is_dir() for each in service["volumes"] if each["type"] == "bind")
    flags = dict(flag.split("=") for flag in stack["services"]["prometheus"]["command"])
    assert int(flags["--storage.tsdb.retention.time"].removesuffix("d")) >= 45
    assert flags["--web.listen-address"] == "127.0.0.1:9090"
    assert stack["services"]["grafana"]["environment"]["GF_SERVER_HTTP_ADDR"] == "127.0.0.1"


def test_the_ports_are_settings_and_the_containers_can_read_their_files(tmp_path):
    before = os.umask(0o077)
    write_stack(tmp_path)
    os.umask(before)
    assert all(path.stat().st_mode & stat.S_IROTH for path in tmp_path.rglob("*"))

    (tmp_path / ".env").write_text("SOAKD_GRAFANA_PORT=3001\nSOAKD_PROMETHEUS_PORT=9091\n")
    shown = run(require("docker-compose"), "-f", tmp_path / "compose.yaml", "config", "--format=json")

    services = json.loads(shown)["services"]
    environment = services["grafana"]["environment"]
    (source,) = read("provisioning/datasources/soakd.yaml")["datasources"]
    assert environment["GF_SERVER_HTTP_PORT"] == "3001"
    assert Template(source["url"]).substitute(environment) == "http://127.0.0.1:9091"
    assert "--web.listen-address=127.0.0.1:9091" in services["prometheus"]["command"]


def test_the_parts_of_the_stack_point_at_each_other():
    config = read("prometheus/prometheus.yml")
    (job,) = config["scrape_configs"]
    assert (job["job_name"], job["static_configs"]) == (
        backfill.DEFAULT_JOB,
        [{"targets": [backfill.DEFAULT_INSTANCE]}],
    )
    assert "{}:{}".format(*Config().listen) == backfill.DEFAULT_INSTANCE
    (source,) = read("provisioning/datasources/soakd.yaml")["datasources"]
    assert (
        source["jsonData"]["timeInterval"] == config["global"]["scrape_interval"] == f"{SCRAPE_INTERVAL_S}s"
    )
    (provider,) = read("provisioning/dashboards/soakd.yaml")["providers"]
    assert (
        f"./dashboards:{provider['options']['path']}:ro"
        in read("compose.yaml")["services"]["grafana"]["volumes"]
    )
