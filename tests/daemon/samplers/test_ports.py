import pytest

from soakd.daemon.config.model import WatchConfig
from soakd.daemon.execution.tiers.pool import finder
from soakd.daemon.install.discovery import running_servers
from tests.support.scripted_host import Host


def listening(host, pids, **by_port):
    rows = [
        f"0: 0100007F:{int(name[1:]):04X} 0:0 0A 0:0 0:0 0 {user} 0 {name[1:]}"
        for name, user in by_port.items()
    ]
    for folder in ("", *map(str, pids)):
        (net := host.table.root / "proc" / folder / "net").mkdir(exist_ok=True)
        (net / "tcp").write_text("\n".join(["header", *rows]))


def server(host, pid, *, port=None, user=None):
    """With no port, its descriptors cannot be read, as those of another user."""
    host.run(pid, "ollama serve")
    host.run(pid + 1, "ollama runner", parent=pid)
    for each in (pid, pid + 1):
        folder = host.table.root / f"proc/{each}"
        if (folder / "fd").exists():
            (folder / "fd").rename(folder / "unread")
        if port:
            (folder / "fd").mkdir()
        with (folder / "status").open("a") as status:
            status.write(f"\nUid:\t{user or 0}\t0\t0\t0\n")
    if port:
        (host.table.root / f"proc/{pid}/fd/3").symlink_to(f"socket:[{port}]")


@pytest.mark.parametrize(
    ("first", "second"),
    [({"port": 11434}, {"port": 11500}), ({"user": 7}, {"user": 8})],
    ids=["own", "others"],
)
def test_init_watches_only_the_ollama_that_the_tier_calls(tmp_path, first, second):
    host = Host(tmp_path)
    server(host, 100, **second)
    server(host, 200, **first)
    watch = next(running_servers(host.table)).watch
    assert watch["port"] == 11434
    find = finder(WatchConfig(**watch))
    listening(host, (100, 200), p11434=7, p11500=8)
    assert [process.pid for process in find(host.table)] == [200, 201]
    listening(host, (100, 200), p11500=8)
    assert 100 not in [process.pid for process in find(host.table)]


def test_a_server_in_a_container_is_not_judged_by_this_machines_ports(tmp_path):
    server(host := Host(tmp_path), 100, user=7)
    listening(host, (), p22=0)
    assert len(finder(WatchConfig(match="ollama serve", port=11434))(host.table)) == 2
