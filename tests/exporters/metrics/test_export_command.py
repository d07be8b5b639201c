import sqlite3
import threading
import time
from contextlib import closing

import pytest
from typer.testing import CliRunner

from soakd.common.errors import SoakdError
from soakd.daemon.cli import build_app
from soakd.storage.records import Call, HostSample, Task
from soakd.storage.writer import Writer


def export(*arguments):
    words = ["export", *map(str, arguments)]
    result = CliRunner().invoke(build_app(words), words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def test_openmetrics_is_labelled_as_the_bundled_scrape_would(writer, tmp_path):
    writer.write(HostSample(ts=time.time() - age_s, swap_used_bytes=age_s) for age_s in (4 * 3600, 60))
    export("openmetrics", "--database", writer.path, "--output", tmp_path / "all.om")
    text = (tmp_path / "all.om").read_text()
    assert 'soakd_host_swap_used_bytes{job="soakd",instance="127.0.0.1:9730"} 60 ' in text
    assert text.endswith("# EOF\n")
    early = export(
        "openmetrics", "--database", writer.path, "-o", "-", "--until", "3h", "--instance", "nuc"
    ).stdout
    assert 'instance="nuc"} 14400 ' in early
    assert "} 60 " not in early


def test_a_failed_export_leaves_the_old_file(writer, tmp_path):
    (tmp_path / "old.om").write_text("old")
    with pytest.raises(SoakdError, match="nothing to export"):
        export("openmetrics", "--database", writer.path, "-o", tmp_path / "old.om")
    assert (tmp_path / "old.om").read_text() == "old"
    assert not list(tmp_path.glob(".*"))


def test_a_time_that_is_none_is_explained(writer):
    with pytest.raises(SoakdError, match="--until takes"):
        export("openmetrics", "--database", writer.path, "-o", "-", "--until", "soonish")


@pytest.mark.parametrize("command", ["openmetrics", "database"])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("soakd.db", "itself"),
        ("soakd.db-wal", "itself"),
        ("link", "itself"),
        (".", "not a file"),
        ("no/x", "no folder"),
    ],
)
def test_a_slip_in_the_output_loses_nothing(writer, tmp_path, command, name, message):
    (tmp_path / "link").symlink_to(writer.path)
    with pytest.raises(SoakdError, match=message):
        export(command, "--database", writer.path, "-o", tmp_path / name)


def test_a_backup_does_not_replace_another_run(writer, tmp_path):
    export("database", "--database", writer.path, "-o", tmp_path / "other.db")
    with Writer(tmp_path / "other.db"), pytest.raises(SoakdError, match="has run on"):
        export("database", "--database", writer.path, "-o", tmp_path / "other.db")


def test_a_backup_taken_during_writes_is_whole_and_one_file(writer, tmp_path):
    def commit():
        number = writer.next_task_id()
        task = Task(id=number, ts=1, schedule="s", workload="canary", tier="t", outcome="pass")
        writer.write([task, Call(task_id=number, ts=1, tier="t")])

    def keep_writing():
        while not done.is_set():
            commit()

    commit()
    done, folder = threading.Event(), tmp_path / "backups"
    folder.mkdir()
    thread = threading.Thread(target=keep_writing)
    thread.start()
    try:
        for _ in range(5):
            export("database", "--database", writer.path, "-o", folder / "copy.db")
            with closing(sqlite3.connect(folder / "copy.db")) as copy:
                assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
                tasks, calls = copy.execute(
                    "SELECT count(*), (SELECT count(*) FROM calls) FROM tasks"
                ).fetchone()
                assert tasks == calls > 0
                assert [file.name for file in folder.iterdir()] == ["copy.db"]
    finally:
        done.set()
        thread.join()


def test_grafana_renews_dashboards_but_keeps_edited_config(tmp_path):
    export("grafana", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "compose.yaml",
        "dashboards",
        "prometheus",
        "provisioning",
    }
    config, dashboard = tmp_path / "prometheus/prometheus.yml", tmp_path / "dashboards/overview.json"
    for path in (config, dashboard):
        path.write_text("edited")
    assert f"Kept {config}" in export("grafana", tmp_path).stderr
    assert (config.read_text(), dashboard.read_text()[0]) == ("edited", "{")
    export("grafana", tmp_path, "--force")
    assert "scrape_configs" in config.read_text()
