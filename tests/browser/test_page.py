"""`report --html`, used in headless Chromium with no network."""

import re
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.select import Select

from harness import tracenote
from marks import HOSTILE, record, report


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for flag in ("headless=new", "no-sandbox", "window-size=1200,900"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service("chromedriver"), options=options) as started:
        yield started


@pytest.fixture
def show(browser):
    """Opens the page of t.tn, and returns a function that finds its elements."""

    def open_page(*flags):
        tracenote("report", "t.tn", "--html", "t.html", *flags)
        browser.get(Path("t.html").resolve().as_uri())
        return lambda selector: browser.find_elements("css selector", selector)

    yield open_page
    assert browser.get_log("browser") == []


def texts(elements):
    return [element.get_attribute("textContent") for element in elements]


def test_the_flame_graph_is_to_scale_and_zooms(show):
    record(
        "start a 1000", "start b 1000", "stop - 2000", "stop - 4000", "start c 5000", "stop - 6000"
    )
    find = show()

    def shares():
        whole = find("#flame")[0].rect["width"]
        return {each.text: round(each.rect["width"] / whole, 2) for each in find(".frame")}

    everything = {"all: 4 µs": 1, "a": 0.75, "b": 0.25, "c": 0.25}
    assert shares() == everything
    find(".frame")[1].click()
    assert shares() == {"all: 4 µs": 1, "a": 1, "b": 0.33}
    find(".frame")[0].click()
    assert shares() == everything
    assert not find("#tracks")[0].is_displayed() and not find("#measure")[0].is_displayed()


def test_hot_spots_sort_and_choose_a_histogram(show):
    record("known")
    find = show()
    hot = report("t.tn", "--hot")
    names = "#hot td:first-child"
    assert texts(find(names))[: len(hot)] == [each["name"] for each in hot]

    def sort_by(title):
        next(each for each in find("th") if each.text == title).click()

    sort_by("Count")
    assert texts(find("#hot td:nth-child(4)")) == ["8", "3", "3", "2", "0"]
    sort_by("Count")
    assert texts(find("#hot td:nth-child(4)")) == ["0", "2", "3", "3", "8"]
    sort_by("Span")
    assert texts(find(names))[1:] == sorted(each["name"] for each in hot)
    find("#hot tbody tr")[-1].click()
    assert find("#histograms figcaption")[0].text == "db.fetch"
    bars = find("#histograms figure:first-child rect")
    assert sum(int(text.split()[0]) for text in texts(bars)) == 8
    assert all(bar.rect["height"] > 0 for bar in bars)
    find("#search")[0].send_keys("desc")
    assert texts(find(names)) == ["app.descend"]


def test_allocations_and_counters(show):
    record("known", *(f"count wave {9000 if n == 777 else n % 7}" for n in range(3000)))
    find = show()
    Select(find("#measure")[0]).select_by_value("bytes")
    assert texts(find(".frame"))[:2] == ["all: 6.67 KiB", "app.request"]
    assert texts(find("#counters figcaption")) == [
        *(f"app.{name}" for name in ("sent", "narrow", "wide", "single", "heat")),
        "wave",
    ]
    assert texts(find("#counters figure:first-child text"))[::2] == ["2.05k", "9.22k"]
    # The one peak is kept, though the points are thinned.
    assert texts(find("#counters figure:last-child text"))[::2] == ["0", "9k"]
    assert find("#counters figure:last-child .level")[0].get_attribute("d").count("V") <= 512
    assert texts(show("--alloc")(".frame"))[0] == "all: 6.67 KiB"


def test_traced_text_stays_text_and_nothing_is_fetched(browser, show):
    record(f"start\t{HOSTILE}\udcff", f"count\t{HOSTILE}\t1", f"count\t{HOSTILE}\tnan", "stop")
    find = show()
    for selector in (".frame:last-child", "#hot td:first-child", "#histograms figcaption"):
        assert texts(find(selector)) == [HOSTILE + "\ufffd"]
    assert texts(find("#counters figcaption")) == [HOSTILE]
    assert "not finite: 1;" in find("#notes")[0].text
    assert not find("img") and len(find("script")) == 2 and browser.title.startswith("t.tn")
    assert not re.search(r"https?:|url\(|href=", Path("t.html").read_text())


def test_a_trace_with_no_spans_says_so(show):
    record("event alone")
    find = show()
    assert "there are no spans" in find("#notes")[0].text and not find("#hot td")
