"""What each surface shows of a database. Where a command would not do, these are the daemon's own calls."""

import functools
import json
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib.metadata import version
from unittest import mock

from soakd.daemon.runtime.control import channel
from soakd.exporters.messages import wording
from soakd.exporters.messages.news import News
from soakd.exporters.metrics import LiveMetrics
from soakd.exporters.page import status as page_status
from soakd.exporters.page.exchange import PageRequest
from soakd.exporters.page.routes import respond
from soakd.exporters.report import contents
from soakd.health.snapshot import summary_snapshot
from soakd.health.state import stored_health
from soakd.storage.connection import reading
from tests.snapshots import outlines
from tests.support.clock import stopped_at
from tests.support.scripted_cli import soakd

_LISTINGS = (
    "tasks?limit=4",
    "tasks?outcome=fail&limit=2",
    "traffic?limit=3",
    "traffic?outcome=error&limit=2",
)
_LONG_TABLES = ("tasks", "calls", "recalls", "host_samples", "process_samples", "runner_samples")


class Surfaces:
    def __init__(self, database, now, *, running):
        self._database, self._now, self._running = database, now, running
        self._report = functools.cache(contents.build)  # every format is of one judgement

    def shown(self, name):
        with self.as_then():
            text = FILES[name](self)
        return text.replace(version("soakd"), "VERSION")

    @contextmanager
    def as_then(self):
        with (
            stopped_at(self._now),
            mock.patch.object(page_status, "get_localzone_name", lambda: "UTC"),
            mock.patch.object(channel, "is_running", lambda _: self._running),
            mock.patch.object(contents, "build", self._report),
        ):
            yield

    def printed(self, *arguments):
        ran = soakd(*arguments, "--database", self._database)
        assert not ran.failure, ran
        return ran.out.replace(f"{self._database.parent}/", "")

    def served(self, address):
        path, _, query = address.partition("?")
        request = PageRequest(
            path=path, query=query, takes_gzip=False, may_read_text=False, running=self._running, unsaved={}
        )
        response = respond(self._database, request)
        assert response.status == 200, response
        return response.body.decode()

    def _api(self, *routes):
        answers = {route: json.loads(self.served(f"/api/v1/{route}")) for route in routes}
        return "\n".join(f"GET {route}\n{outlines.of_json(answer)}" for route, answer in answers.items())

    def _health(self):
        with reading(self._database) as connection:
            return stored_health(connection, self._running)

    def status(self):
        ran = soakd("status", "--check", "--database", self._database)
        return f"{ran.out}\nWith --check it exits {ran.failure}.\n"

    def status_verdicts(self):
        return self.printed("status", "--verdicts")

    def status_json(self):
        return outlines.of_json(json.loads(self.printed("status", "--json")))

    def report(self, kind):
        self.printed("report", "--output", file := self._database.with_name(f"report.{kind}"))
        return file.read_text("utf-8")

    def verdicts(self):
        lines = []
        for verdict in json.loads(self.report("json"))["verdicts"]:
            title = "{subject} {signal} {series}: {state}".format(**verdict)
            lines.append(outlines.of_json({title: [verdict["explanation"]]}))
        return "".join(sorted(lines))

    def page(self):
        return outlines.of_html(self.served("")) + "\n" + self._api("status", "status?since=2h")

    def charts(self):
        return self._api("charts", "charts?since=2h")

    def incidents(self):
        numbers = [incident.id for incident in self._health().incidents]
        return self._api(*(route for n in numbers for route in (f"incidents/{n}", f"charts?incident={n}")))

    def listings(self):
        return self._api(*_LISTINGS, "tasks/1")

    def metrics(self):
        return outlines.of_metrics(self.scraped())

    def scraped(self):
        """Of the last day's tasks and samples, since a month's are slow to count."""
        recent = shutil.copyfile(self._database, self._database.with_name("recent.db"))
        with closing(sqlite3.connect(recent, isolation_level=None)) as connection:
            for table in _LONG_TABLES:
                connection.execute(f"DELETE FROM {table} WHERE ts < ?", [time.time() - 86400])
            connection.execute("DELETE FROM conversation_turns WHERE task_id NOT IN (SELECT id FROM tasks)")
        (live := LiveMetrics(recent)).show_health(self._health(), None)
        return live.render().decode()

    def messages(self):
        health, now = self._health(), self._now
        told = [each for each in health.incidents if each.resolution != "merged"]
        present = [News("closed" if each.closed_ts else "opened", each, False) for each in told]
        ended = [replace(each, closed_ts=now, resolution="recovered") for each in health.open]
        later = [News("worse", health.open[0], True), *(News("closed", each, True) for each in ended)]
        with reading(self._database) as connection:
            day, whole = (summary_snapshot(connection, since) for since in (now - 86400, 0))
        messages = [
            *(wording.about(news, now) for news in (*present, *later)),
            wording.about_several(present),
            wording.summary("digest", day, now - 86400),
            wording.summary("conclusions", whole, 0),
        ]
        return "\n".join(
            f"[{m.event}, {m.tone}] {m.title}\n{m.text}\n{m.link('http://box')}\n" for m in messages
        )


def _report_json(surfaces):
    document = json.loads(surfaces.report("json"))
    for verdict in document["verdicts"]:
        del verdict["explanation"]  # in verdicts.txt
    return outlines.of_json(document)


FILES = {
    "status.txt": Surfaces.status,
    "status-verdicts.txt": Surfaces.status_verdicts,
    "status-json.txt": Surfaces.status_json,
    "report-md.txt": lambda surfaces: surfaces.report("md"),
    "report-html.txt": lambda surfaces: outlines.of_html(surfaces.report("html")),
    "report-json.txt": _report_json,
    "verdicts.txt": Surfaces.verdicts,
    "page-status.txt": Surfaces.page,
    "page-charts.txt": Surfaces.charts,
    "page-incidents.txt": Surfaces.incidents,
    "page-listings.txt": Surfaces.listings,
    "metrics.txt": Surfaces.metrics,
    "messages.txt": Surfaces.messages,
}
