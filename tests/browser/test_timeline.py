"""The timeline: what it draws, how it moves, and the address that keeps the view."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from report_page import MILLISECOND, in_both_browsers, tasks
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

import incidents
import keyed
from harness import wait_until
from marks import record
from shipped import build


def show_three(page):
    record(*tasks(("first", 20 * MILLISECOND), ("second", 50 * MILLISECOND), ("third", 30 * MILLISECOND)))
    page.open()
    page.one("#zoom-whole").click()


@in_both_browsers
def test_it_is_to_scale_and_follows_the_pointer(page):
    show_three(page)
    width = page.box("#canvas")["width"]
    (first, _), (second, y), (third, _) = map(page.label, ("first", "second", "third"))
    assert [(second - first) / width, (third - second) / width] == pytest.approx([0.2, 0.5], abs=0.015)
    page.point("#canvas", third + 20, y)
    page.wait_for("#tip", "third30 ms")
    page.point("#canvas", third + 20, y, press=True)
    assert page.text("#request h3") == "third" and page.label("third") == (third, y)

    box, drag = page.box("#canvas"), page.pointer()
    drag.pointer_action.move_to_location(600, round(box["y"] + y)).pointer_down().move_by(-100, 0).pointer_up()
    drag.perform()
    assert page.label("third")[0] == pytest.approx(third - 100, abs=1)
    # What is under the pointer stays there.
    origin = ScrollOrigin.from_viewport(round(box["x"] + third - 103), round(box["y"] + y))
    ActionChains(page.browser).key_down(Keys.CONTROL).scroll_from_origin(origin, 0, -120).key_up(Keys.CONTROL).perform()
    wait_until(lambda: page.text("#range").startswith("66."))
    assert page.label("third")[0] == pytest.approx(third - 100, abs=2)


def test_the_strip_above_moves_the_view(page):
    show_three(page)
    page.focus("#tracks")
    page.press("wwww")
    width = page.box("#overview")["width"]
    page.point("#overview", 0.85 * width, 20, press=True)
    frame = page.box("#in-view")
    assert frame["x"] + frame["width"] / 2 - page.box("#overview")["x"] == pytest.approx(0.85 * width, abs=2)
    assert page.label("third") and "second" not in page.labels()


def test_two_fingers_pinch(page):
    show_three(page)
    page.one("#canvas")
    y, pinch = round(page.box("#canvas")["y"] + 50), page.pointer("touch")
    for finger, (start, end) in zip(
        (pinch.pointer_inputs[0], pinch.add_pointer_input("touch", "thumb")), ((500, 400), (700, 800))
    ):
        finger.create_pointer_move(x=start, y=y, duration=0)
        finger.create_pointer_down(button=0)
        finger.create_pointer_move(x=end, y=y, duration=50)
        finger.create_pointer_up(0)
    pinch.perform()
    wait_until(lambda: page.text("#range").startswith("51 ms"))


@in_both_browsers
def test_a_reload_and_going_back_keep_the_view(page):
    def shown():
        return [page.text(each) for each in ("#range", "#request h3", ".frame", "#hot td", "#found")]

    show_three(page)
    whole = shown()
    page.one("#zoom-in").click()
    zoomed = shown()
    page.one(".frame", "third").click()
    page.one("#hot th button", "Span").click()
    page.one("#slowest tr", "first").click()
    page.one("#search").send_keys("ir")
    wait_until(lambda: parse_qs(urlsplit(page.browser.current_url).fragment).get("find") == ["ir"])
    last = shown()
    assert all(a != b for a, b in zip(last, zoomed)) and zoomed != whole
    page.browser.refresh()
    assert shown() == last and page.one("#search").get_attribute("value") == "ir"
    for earlier in (zoomed, whole):
        for _ in range(6):
            if shown() != earlier:
                page.browser.back()
                page.next_frame()
        assert shown() == earlier


def test_an_address_that_makes_no_sense_shows_the_usual_view(page):
    record("known")
    page.open()
    usual = page.text("main")
    address = page.browser.current_url
    page.browser.get("about:blank")
    page.browser.get(f"{address}#span=999999&view=9_x&frame=-4&graph=none&sort=-__proto__&order=x&list=none&hot=none")
    assert page.text("main").startswith(usual[: usual.index("Counters")])


def test_thread_states_and_wake_ups(lab, page):
    program, tracer = incidents.start(lab, "--why")
    incidents.plant(program, "cpu 30; lock 200")
    page.open(tracer.snap())
    page.one("#slowest tr", "cpu 30; lock 200").click()
    assert page.pixels("--blocked") > 1000 and page.pixels("--running") > 0
    assert page.label("rebuild (") and page.label("lab.reindex")
    x, y = page.label("blocked: lock")
    page.point("#canvas", x + 20, y, press=True)
    fields = page.fields("#pointed")
    assert fields["held by"] == fields["woken by"] and fields["woken by"].startswith("rebuild (")
    assert "reserve (incidents.c" in fields["stack"]
    # An arrow's shaft is a line that goes straight from the waker's track to the wait.
    lines = page.browser.execute_async_script(
        "const [pen, lines] = [document.querySelector('#canvas').getContext('2d'), []]; let from;"
        "pen.moveTo = (...to) => (from = to); pen.lineTo = (...to) => from && (lines.push([from, to]), (from = null));"
        "document.querySelector('#tracks').dispatchEvent(new Event('scroll'));"
        "requestAnimationFrame(() => arguments[0](lines))"
    )
    assert any(start[0] == end[0] > x and start[1] > end[1] == y for start, end in lines)


def test_requests_that_are_keyed_by_id_have_tracks_of_their_own(lab, page):
    keyed.record(lab, "0 entry 1; 0 entry 2; 1 scope 1; 1 sleep 30; 1 leave 1; 0 exit 1; 0 exit 2")
    page.open()
    title, scope = page.label("web.request, by id"), page.label("in web.request")
    page.focus("#tracks")
    page.press(Keys.UP, Keys.UP)
    ids = [page.fields("#pointed")["span_id"]]
    page.press(Keys.DOWN)
    assert ids + [page.fields("#pointed")["span_id"]] == ["1", "2"] and title[1] < scope[1]


def test_losses_events_and_counters(lab, page):
    program = lab.start("marks")
    tracer = lab.attach(program, "-o", "t.tn", "--ring-size", "64k")
    for command in ("count depth 3", "event ready", "count depth 1048576"):
        program.ask(command)
    tracer.pause()
    program.ask("flood 5000 1")
    tracer.unpause()
    tracer.interrupt()
    page.open()
    page.one("#zoom-whole").click()
    assert page.label("Losses and gaps") and page.pixels("--failed") > 0
    x, y = page.label("depth, in depth")
    page.point("#canvas", page.box("#canvas")["width"] - 30, y + 20)
    page.wait_for("#tip", "depth 1,048,576 depth")
    page.focus("#tracks")
    page.press(*[Keys.UP] * 4)
    assert re.match(r"lost \d+", page.text("#pointed b"))
    page.press(Keys.DOWN, Keys.DOWN)
    assert page.text("#pointed b") == "ready"


def test_a_gap_is_drawn_with_its_cause(lab, page):
    source = 'KEPT int work(int n) { return sink = n; }\nint main(void) { puts(""); fflush(stdout); work(getchar()); }'
    program = lab.start(build(f"#include <stdio.h>\n{source}", "-g"))
    tracer = lab.attach(program, "-X", "methods=work,maximal=mt")
    tracer.set("methods=work()")
    page.open(tracer.snap())
    page.focus("#tracks")
    page.press(Keys.DOWN)
    assert page.label("Losses and gaps") and page.text("#pointed b") == "gap"
    assert "probes were replaced" in page.fields("#pointed")["cause"]


def test_a_large_trace_says_what_was_thinned(page):
    record("known", "flood 100000 1", flags=["--ring-size", "64m"])
    page.open()
    assert re.fullmatch(r"Everything after [\d.]+ m?s is here\. Before that, [\d,]+ spans.*", page.text("#thinned"))
    page.one("#slowest tr", "request 2").click()
    assert page.fields("#request .pair > :first-child")["route"] == "/grace/2" and not page.all("#request .warning")
    assert "100,000" in page.texts("#hot td")


@pytest.mark.parametrize("before", ["", "0 entry 3; 0 sleep 50; 0 exit 3; "], ids=["alone", "beside the chosen one"])
def test_one_failure_among_thousands_shows_in_the_whole_trace(lab, page, before):
    after = "0 requests 5000; 0 sleep 500; 0 entry 2; 0 exit 2"
    keyed.record(lab, f"0 requests 5000; {before}0 entry 1; 0 fail 1; {after}")
    page.open()
    page.one("#zoom-whole").click()
    assert page.pixels("--failed") > 0
