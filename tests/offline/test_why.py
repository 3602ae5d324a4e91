"""`why` and `report --diff`, on kept traces and on crafted ones whose right answer is known."""

import json
import random

import pytest

from crafted import ENTRY, EXIT, STRING, argument, clock, hit, save, site, thread, times, trace, wait
from harness import BUILD, ROOT, assert_one_line_error, info, records, run, tracenote
from incidents import functions, requests, why
from marks import HOSTILE

KEPT = ROOT / "tests/kept/trace-1.3.tn"
MS = 10**6
RUNQUEUE, LOCK, FILE = 1, 3, 4
START = clock(10**9) + thread(7, 7) + site(0, "in", ENTRY, "%s", argument("text", STRING)) + site(1, "out", EXIT)


def test_kernel_records_are_left_out_unless_asked_for():
    found = records("--kernel", KEPT)
    assert records(KEPT) == [each for each in found if each["type"] in ("entry", "exit")]
    assert info(KEPT)["records"] == len(records(KEPT))


def test_the_kept_trace_of_format_1_4_has_its_open_request():
    path = KEPT.with_name("trace-1.4.tn")
    assert [(each["span_id"], each["thread"]) for each in info(path)["open_spans"]] == [("2", "worker1")]
    tracenote("scrub", path, "--sql-shapes", "-o", "clean.tn")
    assert records("clean.tn")[4]["text"] == "SELECT ?"


def test_the_kept_trace_is_explained():
    [crash] = why(KEPT)
    assert (crash["signal"], functions(crash["stack"])) == ("SIGSEGV", ["store_at", "crash", "serve", "main"])
    assert '"crash" was open when its process died' in tracenote("why", KEPT, "--slowest", 100).stdout
    lock = requests(KEPT)["lock 20"]["causes"][0]
    assert (lock["kind"], lock["ns"], lock["by"]["text"]) == ("lock", 20432871, "shelf 3")


def test_the_library_gives_kernel_records_only_when_asked():
    lines = run(BUILD / "tests/reader/kernel", KEPT).stdout.splitlines()
    assert lines == [
        f"{each['type']} {each['tid']} {each['kind']} {each['duration_ns'] or 0} {each['text']}"
        for each in records("--kernel", KEPT)
        if each["type"] in ("wait", "sample", "state")
    ]
    assert not [line for line in run(BUILD / "tests/reader/walk", KEPT).stdout.split("\n") if line.startswith("wait")]


@pytest.mark.parametrize("name", ["trace-1", "trace-1.1", "trace-1.2"])
def test_a_trace_of_an_earlier_format_has_its_slow_spans_named(name):
    path = ROOT / f"tests/kept/{name}.tn"
    subjects = why(path)
    assert subjects and all(each["unknown_ns"] == each["duration_ns"] for each in subjects)
    assert "record with --why" in tracenote("why", path).stderr


@pytest.mark.parametrize("was_held_up", [True, False])
def test_a_wait_for_a_lock_is_resumed_though_a_busy_cpu_came_between(was_held_up):
    """It times out after 400 ms, and waits again 100 ms later. If it ran meanwhile, those are two waits."""
    between = [wait(500 * MS, RUNQUEUE, 100 * MS)] * was_held_up
    waits = [wait(400 * MS, LOCK, 400 * MS), *between, wait(600 * MS, LOCK, 100 * MS, waker=(9, 0, "holder"))]
    end = [times(runnable=100 * MS * was_held_up, blocked=500 * MS), hit(1, after=600 * MS)]
    cause = why(save(trace(START, times(1), hit(0, ""), *waits, *end)))[0]["causes"][0]
    assert (cause["ns"], cause["by"] and cause["by"]["ns"]) == (500 * MS, 500 * MS if was_held_up else None)


def test_traced_text_stays_text():
    waited = wait(9 * MS, FILE, 8 * MS, HOSTILE, HOSTILE, (9, 0, "\x1b[2J\n"))
    save(trace(START, times(1), hit(0, HOSTILE), waited, times(blocked=8 * MS), hit(1, after=10 * MS)))
    [subject] = why("t.tn")
    assert (subject["text"], subject["running_ns"], subject["blocked_ns"]) == (HOSTILE, 2 * MS, 8 * MS)
    assert (subject["causes"][0]["detail"], subject["causes"][0]["by"]["thread"]) == (HOSTILE, "\x1b[2J\n")
    for command, count in ((["why"], 4), (["format", "--kernel"], None)):
        shown = tracenote(*command, "t.tn").stdout
        assert "\x1b" not in shown and "\u202e" not in shown and count in (None, shown.count("\n"))


@pytest.mark.parametrize("length", [MS, 50 * MS, 2**63])
def test_times_add_up_even_if_the_records_contradict_each_other(length):
    waits = [wait(9 * MS, FILE, length, "read", name) for name in "ab"]
    save(trace(START, times(1), hit(0, ""), *waits, times(0, length, length), hit(1, after=10 * MS)))
    assert why("t.tn")[0]["duration_ns"] == 10 * MS


@pytest.mark.parametrize(
    "words, message",
    [
        (["why"], "give traces, or else a recorder"),
        (["why", KEPT, "--name", "x"], "give traces, or else a recorder"),
        (["why", KEPT, "--slowest", "0"], "takes a number from 1"),
        (["why", ROOT / "LICENSE"], "is not a trace"),
        (["report", "--diff", KEPT], "--diff"),
        (["export", "--to", "chrome", "--profile", "cpu", "-o", "-", KEPT], "--profile"),
        (["export", "--to", "folded", "--profile", "heap", "-o", "-", KEPT], "heap"),
    ],
)
def test_bad_usage(words, message):
    assert_one_line_error(tracenote(*words, status=None), message)


def test_a_span_that_is_not_there():
    result = tracenote("why", "--json", "--span", "lab.nothing", KEPT)
    assert json.loads(result.stdout) == [] and "no span matches lab.nothing" in result.stderr
    assert "with that --tid" in tracenote("why", "--tid", 5, KEPT).stderr


def save_spans(name, seed, count, running=1.0, blocked=1.0):
    """Durations with a long tail, which drift over the trace as a real machine's do."""
    chance, drift, entries = random.Random(seed), 1.0, [START, times(1)]
    for _ in range(count):
        drift = 1 + 0.99 * (drift - 1) + chance.gauss(0, 0.02)
        ran, waited = (int(MS * drift * each * chance.lognormvariate(0, 0.5)) for each in (running, blocked))
        entries += [hit(0, ""), times(blocked=waited), hit(1, after=ran + waited)]
    return save(trace(*entries), name)


def diff(before, after):
    [change] = json.loads(tracenote("report", "--diff", "--json", before, after).stdout)
    return change["verdict"], change["kind"]


@pytest.mark.parametrize("count", [8, 60, 2000])
def test_noise_is_no_change(count):
    paths = [save_spans(f"{seed}.tn", seed, count) for seed in range(11)]
    assert {diff(*pair) for pair in zip(paths, paths[1:])} == {("same", None)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["running", "blocked"])
def test_a_real_change_is_found_with_its_kind(seed, kind):
    before, after = save_spans("1.tn", seed, 500), save_spans("2.tn", seed + 100, 500, **{kind: 2.5})
    assert (diff(before, after), diff(after, before)) == (("slower", kind), ("faster", kind))


def test_too_few_spans_are_not_judged():
    assert diff(save_spans("1.tn", 1, 3), save_spans("2.tn", 2, 3, running=50)) == ("too few", None)
