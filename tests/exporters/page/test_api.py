"""The JSON API, over HTTP."""

import socket
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.runs import DAY, day


@pytest.fixture(scope="module")
def client(url):
    with httpx.Client(base_url=f"{url}/api/v1/", trust_env=False, verify=False, timeout=60) as opened:
        yield opened


def test_a_range_narrows_the_view_and_changes_no_incident(client):
    whole, narrow = (client.get("status", params={"since": since}).json() for since in ("all", "12h"))

    (incident,) = whole["incident_records"]
    assert incident["since"] == pytest.approx(day(5), abs=3600) and narrow["incident_records"] == [incident]
    (tier,) = narrow["tiers"]
    assert tier["state"] == "degrading" and tier["outcomes"]["pass"] == 49
    assert (tier["ttft_s"], tier["baseline_ttft_s"]) == pytest.approx((1, 0.5), rel=0.1)


def test_an_incidents_chart_has_its_baseline_and_the_marks(client):
    found = client.get("charts", params={"incident": 1}).json()

    (chart,) = found["charts"]
    points = chart["lines"][0]["points"]
    assert (chart["baseline"], points[0][1], points[-1][1]) == pytest.approx((0.5, 0.5, 1), rel=0.15)
    assert [(mark["sort"], mark["ts"]) for mark in found["marks"]] == [("change", day(5)), ("note", day(6))]


@pytest.mark.parametrize(
    ("route", "total"),
    [
        ("tasks", 769),
        ("tasks?outcome=FAIL&tier=small", 1),
        ("tasks?tier=' OR 1=1 --", 0),
        (f"tasks?since={day(1):.0f}&until={day(1) + DAY - 1:.0f}", 96),
        ("traffic/?outcome=error", 1),
        ("traffic?slower_than=1min", 1),
        ("tasks?kind=study", 0),
        ("turns", 97),
        ("turns?cause=system_changed", 1),
        ("turns?outcome=failed&slower_than=30", 1),
        ("turns?outcome=flawed", 0),
        ("turns?client=nobody", 0),
    ],
)
def test_lists_are_filtered(client, route, total):
    found = client.get(route).json()
    assert (found["total"], len(found["rows"])) == (total, min(total, 50))


@pytest.mark.parametrize(
    ("route", "status"),
    [
        *((f"tasks?{query}", 400) for query in ("since=soon", "limit=501", "offset=-1", "outcome=x")),
        ("status?since=1h&until=2h", 400),
        *((f"turns?{query}", 400) for query in ("sort=x", "cause=x", "slower_than=slow", "slower_than=nan")),
        *((f"waits?{query}", 400) for query in ("zone=Mars/Olympus", "zone=../x", "utc_offset=25")),
        ("charts?of=x", 400),
        ("charts?incident=9", 404),
        ("turns/1", 404),
        ("turns/ID", 404),
        (f"tasks/{'9' * 30}", 404),
        ("tasks/0/trace", 404),
    ],
)
def test_a_bad_request_is_told_why(client, route, status):
    reply = client.get(route)
    assert reply.status_code == status and reply.json()["error"].endswith(".")


def test_each_chart_is_in_one_section(client):
    def titles(**values):
        return [(c["subject"], c["title"]) for c in client.get("charts", params=values).json()["charts"]]

    sections = {name: titles(of=name) for name in ("agent", "tiers", "retrieval", "machine")}
    assert sorted(title for own in sections.values() for title in own) == sorted(titles())
    subjects = [{subject for subject, _ in own} for own in sections.values()]
    assert subjects == [{"home"}, {"small"}, {"memory"}, {"host"}]


def test_it_is_read_only(client):
    assert {client.request(method, "tasks/1").status_code for method in ("POST", "PUT", "DELETE")} == {405}


@pytest.mark.parametrize(
    "headers", [{"host": f"{socket.gethostname()}.home"}, {"x-forwarded-for": "192.168.1.7"}]
)
def test_from_elsewhere_only_private_text_needs_the_token(client, week, headers):
    for route in ("status", "tasks?outcome=fail", "tasks/1", "charts", "progress", "../../report"):
        assert "private " not in client.get(route, headers=headers).raise_for_status().text
    for wrong in ({}, {"authorization": "Bearer"}, {"authorization": "Bearer x"}):
        for route in ("tasks/1/trace", "refusal"):
            assert client.get(route, headers=headers | wrong).status_code == 401

    token = {"authorization": f"Bearer {week.with_suffix('.db.token').read_text().strip()}"}
    assert "private" in client.get("tasks/1/trace", headers=headers | token).text
    assert "private" in client.get("tasks/1/trace").text


@pytest.mark.parametrize(
    ("host", "status"),
    [
        (f"{socket.gethostname()}.fritz.box:9730", 200),
        ("[::1]:9730", 200),
        ("www.example.com", 403),
        ("[::1", 403),
    ],
)
def test_the_host_is_checked(client, host, status):
    assert client.get("status", headers={"host": host}).status_code == status


def test_no_file_but_the_pages_own_is_served(url):
    with socket.create_connection((urlsplit(url).hostname, urlsplit(url).port)) as connection:
        connection.sendall(b"GET /static/../routes.py HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 404"
