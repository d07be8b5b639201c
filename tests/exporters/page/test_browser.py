"""The live page in Chromium."""

import re
from contextlib import closing
from datetime import datetime
from urllib.parse import parse_qs, urlsplit
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from soakd.common.wait_causes import CAUSES
from tests.exporters.page.turns import SLOW_TURN_TS
from tests.support.browser import chromium
from tests.support.runs import day

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_page(browser):
    """The test fails on an error in a script, or on a request to anywhere else."""
    pages, problems = [], []

    def opened(address, width=1280, **options):
        options = {"viewport": {"width": width, "height": 800}, "timezone_id": "UTC"} | options
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request", lambda asked: urlsplit(asked.url).hostname == "127.0.0.1" or problems.append(asked)
        )
        page.clock.install()
        page.goto(address)
        return settled(page)

    yield opened
    for page in pages:
        page.close()
    assert not problems


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page


def follow(page, name, **options):
    page.get_by_role("link", name=name, **options).first.click()
    return settled(page)


def query(page):
    return {name: value for name, (value,) in parse_qs(urlsplit(page.url).query).items()}


# All that sticks out of the screen, or is a table's cell and hidden.
CUT_OFF = """[...document.querySelectorAll("main *:not(thead *, svg *, option)")].filter((node) =>
    node.checkVisibility()
        ? node.getBoundingClientRect().right > innerWidth
        : node.tagName === "TD" && !node.closest("details")).length"""


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_every_view_fits_and_keeps_hostile_text_as_text(open_page, url, hostile, width, scheme):
    # Without the page's own policy, so that escaping alone is on trial.
    page = open_page(url, width, color_scheme=scheme, bypass_csp=True)
    answers = ["Is anything wrong?", "How is my agent doing?", "What would help most?"]
    assert page.locator("main h2").all_text_contents()[:3] == answers
    assert page.locator(".tile").all_inner_texts()[:3] == [
        "Median wait\n10 s\nusually 10 s",
        "Finished\n100%\nusually 99%",
        "Cost\n$0.24\nfor 24 of 26 calls\nusually $0.24, for 99.4% of calls",
    ]
    expect(page.get_by_role("status").first).to_contain_text(re.compile("refused on 22 Jan 08:00.*evry"))
    red = int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])
    assert (red < 50) == (scheme == "dark")

    views = (
        "small: first token",
        "Agent",
        "Calls",
        "Charts",
        "Turns",
        "21 Jan 03:01:00",
        "Retrieval",
        "Machine",
    )
    for name in (*views, "Tiers", "1 wrong", "Task 1,"):
        follow(page, name, exact=name in ("Calls", "Turns", "Agent", "Tiers"))
        expect(page.get_by_role("alert")).to_have_count(0)
        assert (page.evaluate("document.documentElement.scrollWidth"), page.evaluate(CUT_OFF)) == (
            width,
            0,
        ), name
        assert not re.search(r"\b(undefined|null|NaN|false)\b", page.locator("main").inner_text()), name
        assert page.locator("body img, body script").count() == 0 and not page.evaluate("window.ran")

    assert page.locator("main pre").text_content() == f"private {hostile}"


def tab_to(page, target):
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("node => node === document.activeElement"):
            return
    pytest.fail(f"Tab never reached {target}")


def test_a_keyboard_goes_from_a_bar_to_the_slowest_turn_and_its_timeline(open_page, url):
    tab_to(page := open_page(url), page.locator(".bar").last)
    for _ in range(2):
        page.keyboard.press("ArrowLeft")
    expect(page.locator("output")).to_have_text(
        "21 Jan: 4 min 20 s, 13 turns; system prompt changed 35%, writing 29%"
    )
    page.keyboard.press("Enter")
    expect(heading := settled(page).locator("#list h2")).to_have_text(
        re.compile("^13 turns .* 21 Jan 00:00 to 22 Jan")
    )
    expect(heading).to_be_in_viewport()
    tab_to(page, page.locator(".turns a").first)
    page.keyboard.press("Enter")

    assert query(settled(page)) == {"turn": f"{(SLOW_TURN_TS + 60) * 1e6:.0f}"}
    expect(page.get_by_label("Where the prompt changed")).to_contain_text(
        "In call 2, the system prompt changes"
    )
    track, call, prompt, mark = (
        page.locator(each).nth(place).bounding_box()
        for each, place in ((".track", 1), (".track .stack", 1), (".prompt", 0), (".prompt i", 0))
    )
    shares = [(call["x"] - track["x"]) / track["width"], call["width"] / track["width"]]
    assert [*shares, (mark["x"] - prompt["x"]) / prompt["width"]] == pytest.approx(
        [30 / 140, 0.7, 0.1], abs=0.01
    )
    assert page.evaluate("import('./static/waits.js').then(({ CAUSES }) => CAUSES)").keys() == CAUSES.keys()


def test_the_range_the_filters_and_the_place_survive_going_back_and_a_refresh(open_page, url):
    page = open_page(f"{url}/?view=tasks&since=7d", 360)
    page.get_by_text("Dates").click()
    page.get_by_label("Outcome").select_option("pass")
    (row := settled(page).get_by_role("link", name="Task 740,")).scroll_into_view_if_needed()
    place = (page.url, page.evaluate("scrollY"))
    assert query(page) == {"view": "tasks", "since": "7d", "outcome": "pass"} and place[1] > 1000

    for go_back in (page.go_back, lambda: follow(page, "Back"), lambda: (page.go_back(), page.reload())):
        row.click()
        expect(settled(page).get_by_role("link", name="Machine")).to_have_attribute(
            "href", "?view=machine&since=7d"
        )
        go_back()
        expect(row).to_be_focused()
        assert (settled(page).url, page.evaluate("scrollY")) == place
        expect(page.get_by_label("From")).to_be_visible()


def test_a_filter_from_a_link_is_shown_and_a_wrong_range_names_its_field(open_page, url):
    page = open_page(f"{url}/?view=tasks&tier=small&reason=wrong")
    expect(page.get_by_label("Reason")).to_have_value("wrong")
    assert query(follow(page, "Clear the filters")) == {"view": "tasks"}

    page.get_by_text("Dates").click()
    for start, end, field, why in [
        ("2027-01-20T10:00", "2027-01-19T10:00", "To", "To must be later than From, which is 20 Jan 10:00."),
        ("2027-02-01T10:00", "", "From", "From is in the future. It is 23 Jan 07:45 now."),
        ("", "2026-01-01T10:00", "To", "To is before the run began, on 15 Jan 08:00."),
    ]:
        page.locator("[name=since]").fill(start)
        page.locator("[name=until]").fill(end)
        page.get_by_role("button", name="Show").click()
        expect(page.get_by_role("alert")).to_have_text(why)
        expect(page.get_by_label(field, exact=True)).to_be_focused()

    page.goto(f"{url}/?view=tiers&since=1h&until=2h")
    expect(page.get_by_role("alert")).to_contain_text("start (since) is not before its end (until)")
    expect(follow(page, "24 h").locator(".tier")).to_contain_text(re.compile(r"In the last 24 h.*Tasks97"))


def test_times_are_the_visitors_own_also_within_sentences(open_page, url):
    page = open_page(f"{url}/?incident=1", timezone_id="Pacific/Auckland")
    began_ts = page.request.get(f"{url}/api/v1/incidents/1").json()["since"]
    began = f"{datetime.fromtimestamp(began_ts, ZoneInfo('Pacific/Auckland')):%d %b %H:%M}"
    expect(page.locator("#measured")).to_contain_text(
        "began 15 Jan 21:00. Times are yours: Pacific/Auckland (UTC"
    )
    expect(page.locator("article")).to_contain_text(re.compile(f"slower since {began}.*first seen {began}"))

    tab_to(page, figure := page.locator("figure").first)
    latest = figure.locator("output").text_content()
    page.keyboard.press("ArrowLeft")
    expect(figure.locator("output")).not_to_have_text(latest)
    expect(figure).to_contain_text(re.compile(r"baseline (49|50)\d ms"))


def test_a_drag_zooms_into_the_url_and_a_touch_gives_a_value(open_page, url):
    page = open_page(f"{url}/?incident=1&since=all", has_touch=False)
    (plot := page.locator(".plot").first).scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, middle := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, middle, steps=3)
    page.mouse.up()
    page.wait_for_url("**until=*")
    assert [int(query(page)[name]) for name in ("since", "until")] == pytest.approx(
        [day(2), day(4)], abs=7200
    )

    phone = open_page(page.url, 360, has_touch=True, is_mobile=True)
    phone.locator(".plot").first.tap(position={"x": 10, "y": 80})
    expect(phone.locator("figure output").first).to_have_text(re.compile(r"^17 Jan .*: [45]\d\d ms"))


def test_it_says_when_it_has_lost_the_daemon_and_comes_back(open_page, serve):
    with serve() as url:
        page = open_page(f"{url}/?view=tasks")
    page.clock.fast_forward(11_000)
    expect(page.get_by_role("alert")).to_contain_text("lost soakd")
    assert page.title() == "soakd: soakd is not answering"

    with serve(urlsplit(url).port), closing(page):
        page.clock.fast_forward(11_000)
        expect(page.get_by_role("alert")).to_be_hidden()
        expect(page.get_by_role("heading", level=1)).to_have_text("small is degrading")
