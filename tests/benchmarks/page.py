"""How long each view of the page takes in Chromium, from its address to its last chart, on a month.

It uses the simulated demo month, or the database that is named. `--pictures` draws those of the manual.
"""

import argparse
import socket
import sqlite3
import statistics
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
from anyio.from_thread import start_blocking_portal

from soakd.daemon.runtime.web.server import serving, url_of
from soakd.daemon.runtime.web.site import Site
from soakd.storage.connection import copy
from soakd.storage.writer import Writer
from tests.support.browser import chromium
from tests.support.daemon import SOAKD

IMAGES = Path(__file__).parents[2] / "docs/images"
A_CHANGED_TURN = """SELECT turn FROM traffic WHERE turn IS NOT NULL GROUP BY turn
    HAVING count(*) = 4 AND count(error) = 0 ORDER BY sum(waits LIKE '%system_changed%') DESC, turn LIMIT 1"""
VIEWS = {
    "Overview": "",
    "Turns": "view=turns",
    "A turn": "turn={turn}",
    "Calls, slowest first": "view=traffic&sort=slowest",
    "The agent's charts": "view=agent",
    "Tiers": "view=tiers",
    "Tasks, slowest first": "view=tasks&sort=slowest",
    "Retrieval": "view=retrieval",
    "Machine": "view=machine",
    "An incident": "incident=1",
}


def multiply_traffic(database, times):
    """Each copy of a turn is a few seconds later."""
    with closing(sqlite3.connect(database)) as connection, connection:
        moved = {"ts": "ts + 7 * copy", "turn": "turn + 7000000 * copy"}
        names = [row[1] for row in connection.execute("PRAGMA table_info(traffic)")]
        connection.executescript(
            f"""CREATE TEMP TABLE once AS SELECT * FROM traffic; DELETE FROM traffic; DELETE FROM wait_hours;
            DELETE FROM state WHERE key = 'waits_summed';
            WITH RECURSIVE copies(copy) AS (SELECT 0 UNION ALL SELECT copy + 1 FROM copies LIMIT {times:d})
            INSERT INTO traffic SELECT {", ".join(moved.get(name, name) for name in names)}
            FROM once, copies ORDER BY 1"""
        )
    with Writer(database) as writer:
        writer.age_traffic()


@contextmanager
def served(database):
    site = Site(database, None)
    with socket.create_server(("127.0.0.1", 0)) as listening, start_blocking_portal() as portal:
        with portal.wrap_async_context_manager(serving(site, listening)):
            yield url_of(listening)
        portal.call(site.renderer.close)


def renderers_cpu_s():
    children = psutil.Process().children()
    return sum(sum(each.cpu_times()[:2]) for each in children if "renderer_child" in " ".join(each.cmdline()))


def visit(browser, address):
    """The time on the clock, the renderer's CPU time, and that of the page's main thread."""
    with closing(browser.new_page(viewport={"width": 360, "height": 800})) as page:
        (session := page.context.new_cdp_session(page)).send(
            "Performance.enable", {"timeDomain": "threadTicks"}
        )
        started, spent_s = time.perf_counter(), renderers_cpu_s()
        page.goto(address)
        page.wait_for_function("() => document.body.ariaBusy === 'false'", timeout=120_000)
        took_s = time.perf_counter() - started
        assert not page.get_by_role("alert").count(), page.get_by_role("alert").inner_text()
        metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
        return took_s, renderers_cpu_s() - spent_s, metrics["TaskDuration"]


def measure(browser, url, turn, plain_s):
    print("| View | Elapsed | CPU, soakd | CPU, browser | Both, beside the baseline |\n|---|--:|--:|--:|--:|")
    for name, query in {"The first visit, which starts the page's process": None, **VIEWS}.items():
        visits = [
            visit(browser, f"{url}/?{(query or '').format(turn=turn)}")
            for _ in range(3 - 2 * (query is None))
        ]
        took_s, own_s, browsers_s = map(statistics.median, zip(*visits, strict=True))
        ratio = (own_s + browsers_s) / plain_s
        print(f"| {name} | {took_s:.2f} s | {own_s:.2f} s | {browsers_s:.2f} s | {ratio:.1f}× |")


def draw(browser, url, turn):
    for name, query, last in (("page", "", "Where the wait went"), ("turn", f"turn={turn}", "Timeline")):
        page = browser.new_page(viewport={"width": 1100, "height": 800})
        page.goto(f"{url}/?{query}")
        page.wait_for_selector("body[aria-busy=false]")
        box = page.locator("section", has=page.get_by_role("heading", name=last)).bounding_box()
        shown = {"x": 0, "y": 0, "width": 1100, "height": box["y"] + box["height"] + 10}
        page.screenshot(path=IMAGES / f"{name}.png", full_page=True, clip=shown)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", nargs="?", type=Path)
    parser.add_argument("--traffic-times", type=int, default=1, help="for a busier agent, on a copy")
    parser.add_argument("--pictures", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder) / "month.db"
        if given.database:
            copy(given.database, database)
        else:
            subprocess.run([SOAKD, "demo", "--database", database], check=True)
        if given.traffic_times > 1:
            multiply_traffic(database, given.traffic_times)
        with closing(sqlite3.connect(database)) as connection:
            started = time.process_time()
            rows = [
                len(connection.execute(f"SELECT * FROM {name}").fetchall()) for name in ("tasks", "traffic")
            ]
            plain_s = time.process_time() - started
            (turn,) = connection.execute(A_CHANGED_TURN).fetchone()
        print(f"{rows[0]:,} tasks and {rows[1]:,} calls. Reading them once takes {plain_s:.2f} s.")
        with served(database) as url, chromium() as browser:
            draw(browser, url, turn) if given.pictures else measure(browser, url, turn, plain_s)


if __name__ == "__main__":
    main()
