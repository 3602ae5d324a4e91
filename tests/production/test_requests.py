"""Spans that are keyed by id: in records, triggers, queries, reports, `why` and the exports."""

import json
import re
from pathlib import Path

import pytest

from harness import (
    BUILD,
    IN_VM,
    PROGRAMS,
    ROOT,
    assume,
    assume_within,
    info,
    light_form,
    milliseconds_between,
    process_state,
    records,
    run,
    tracenote,
    wait_until,
)
from keyed import MILLISECOND, PARENT_ID, TRACE_ID, TRACEPARENT
from keyed import ask_json, attach, attributes_of, exported_spans, record, steps

heavy = pytest.mark.heavy
OVERLAPPING = "0 entry 1; 0 sleep 10; 0 entry 2; 0 sleep 30; 1 exit 1; 0 sleep 70; 2 fail 2"
BIGGEST = 2**64 - 1


def slowest(trace="t.tn", *flags):
    return ask_json("report", "--slowest", 1000, trace, *flags)


def by_id(spans):
    return {each["span_id"]: each for each in spans if "span_id" in each}


def assert_timed_by(duration, times, entry, exit):
    """Each hit is between the ends of its own step and of the one before."""
    assert times[exit - 1] - times[entry] <= duration <= times[exit] - times[entry - 1]


def causes_of(subject):
    assert sum(each["ns"] for each in subject["causes"]) == subject["duration_ns"]
    return {each["kind"]: each for each in reversed(subject["causes"])}


@pytest.mark.parametrize("destination", light_form(["maximal", "minimal"]))
def test_overlapping_requests_have_their_own_durations(lab, destination):
    times = record(lab, f"0 sleep 0; {OVERLAPPING}", "-X", f"{destination}=web")
    spans = by_id(slowest())
    assert_timed_by(spans["1"]["duration_ns"], times, 1, 5)
    assert_timed_by(spans["2"]["duration_ns"], times, 3, 7)
    assert [spans[id]["failed"] for id in "12"] == [False, True]
    assert [(each["span_id"], each["args"]) for each in records("t.tn")] == [
        (id, arguments if destination == "maximal" else None)
        for id, arguments in (("1", ["1"]), ("2", ["2"]), ("1", [200]), ("2", [500]))
    ]
    assert tracenote("report", "t.tn").stderr == ""


def test_a_scope_has_its_request_s_id_and_work(lab):
    steps = f"0 entry {BIGGEST}; 1 scope {BIGGEST}; 1 tag ada; 1 child q; 1 leave; 1 leave; 1 tag b; 0 exit {BIGGEST}"
    record(lab, steps)
    scopes = [each for each in records("t.tn") if each["type"].startswith("scope")]
    assert [(each["type"], each["span_id"]) for each in scopes] == [
        (kind, str(BIGGEST)) for kind in ("scope_entry", "scope_exit")
    ]
    request, child = slowest()
    assert (request["tags"], child["within"]) == ({"user": "ada"}, ["web.request"])
    assert "web.request;db.query " in tracenote("export", "--to", "folded", "-o", "-", "t.tn").stdout
    assert f"(span {BIGGEST})" in tracenote("format", "t.tn").stdout


@heavy
def test_an_exit_may_come_before_its_scopes_and_children_end(lab):
    record(lab, "0 entry 1; 1 scope 1; 1 child q; 1 call 2; 0 exit 1; 1 leave; 1 leave; 2 return 2")
    [root] = ask_json("report", "--tree", "t.tn")
    assert (root["name"], root["count"]) == ("web.request", 1)
    assert sorted(each["name"] for each in root["children"]) == ["db.query", "web.call"]


@heavy
def test_the_library_has_the_same_calls(lab):
    record(lab, "0 tn_entry 1; 0 tn_entry 2; 1 tn_scope 1; 1 tag ada; 1 tn_leave 1; 2 tn_exit 1; 2 tn_fail 2")
    spans = by_id(slowest())
    assert [(spans[id]["name"], spans[id]["failed"], spans[id]["tags"]) for id in "12"] == [
        ("job", False, {"user": "ada"}),
        ("job", True, {}),
    ]


@heavy
def test_a_template_keys_another_program_s_probes(lab):
    """The id's operand is 4 bytes wide, in a register whose upper half differs."""
    site = 'SITE("srv", "{}", "0", "-4@%0") : : "r"({}L << 32 | {}U)'
    hits = [("get__start", 1, -7), ("get__start", 2, 8), ("get__done", 3, 8), ("work", 4, -7), ("rest", 5, -7)]
    body = "".join(f"__asm__ volatile({site.format(*hit)}); usleep(2000);" for hit in hits)
    body += f"usleep(600000); __asm__ volatile({site.format('get__done', 6, -7)});"
    source = f'#include "notes.h"\n#include <unistd.h>\nint main(void) {{ {body} }}'
    run("gcc", "-I", ROOT / "tests/programs/plain", "-xc", "-", "-o", "srv", input=source)
    scopes = "".join(
        f"probe srv:{name}\n type scope_{end}\n span get\n" for name, end in (("work", "entry"), ("rest", "exit"))
    )
    Path("srv.templates").write_text(f"probe srv:*\n key arg0\n{scopes}")
    flags = ["--templates", "srv.templates", "-X", "trigger=slow{srv.get,500ms,snap}"]
    tracenote("run", *flags, "-o", "t.tn", "--", "./srv")
    assert [each["span_id"] for each in slowest()] == [str(2**64 - 7), "8"]
    assume(slowest()[1]["duration_ns"] < 500 * MILLISECOND)
    subject = ask_json("why", "t.tn")[0]
    assert subject["unknown_ns"] > 2 * MILLISECOND and subject["queued_ns"] > 8 * MILLISECOND
    assert ask_json("why", lab.snaps()[0])[0]["span_id"] == str(2**64 - 7)


@heavy
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("key id", "`key` needs the operand"),
        ("type exit\nspan a, b\nkey arg0", "has one span"),
        ("template %s\narg text\nsql query", "`sql query` is not one of"),
    ],
)
def test_a_wrong_key_is_refused(text, words):
    Path("bad.templates").write_text(f"probe a:b\n{text}\n")
    assert words in tracenote("run", "--templates", "bad.templates", "true", status=1).stderr


def test_slow_fires_for_the_slow_request_alone(lab):
    limit = 3000 if IN_VM else 300
    program, tracer = attach(lab, "--why", "-X", f"trigger=slow{{web.request,{limit}ms,snap}}")
    with assume_within(limit / 3):
        steps(program, "0 entry 2; 0 entry 1; 1 scope 2; 0 exit 1; 0 entry 3; 2 exit 3")
    assert "web.request was still open" in tracer.wait_for_message("snap written")
    steps(program, "1 leave; 0 exit 2")
    assert [trigger["fired"] for trigger in tracer.status()["triggers"]] == [1]
    [subject] = ask_json("why", lab.snaps()[0])
    assert (subject["span_id"], subject["open"], subject["thread"]) == ("2", True, "worker1")
    assert subject["causes"][0]["kind"] == "lock"
    assert [each["span_id"] for each in info(lab.snaps()[0])["open_spans"]] == ["2"]


@heavy
def test_slow_fires_at_an_exit_on_another_thread(lab):
    record(lab, "0 entry 1; 0 sleep 3; 1 exit 1", "-X", "trigger=slow{web.request,2ms,stacktrace}")
    assert ["stack" in each for each in records("t.tn")] == [False, True]


def test_why_adds_up_scopes_and_the_time_between(lab):
    script = "0 entry 1; 0 sleep 60; 1 scope 1; 1 sleep 30; 1 leave; 2 scope 1; 2 spin 15; 2 exit 1; 2 leave"
    times = record(lab, script, "--why")
    subject = by_id(ask_json("why", "t.tn"))["1"]
    causes = causes_of(subject)
    assert times[1] - times[0] <= causes["queued"]["ns"] == subject["queued_ns"]
    # A sleep's timer starts before its thread blocks, which can be held up in between.
    not_blocked = subject["running_ns"] + subject["runnable_ns"]
    assert (30 + 15 - 1) * MILLISECOND - not_blocked < causes["sleep"]["ns"] < times[3] - times[2]
    assert not_blocked >= 15 * MILLISECOND and not subject["unknown_ns"]
    [node] = ask_json("report", "--time", "t.tn")
    assert all(node[key] == subject[key] for key in ("queued_ns", "blocked_ns", "running_ns"))
    assert "queued us" in tracenote("report", "--time", "t.tn").stdout
    blocked = tracenote("query", "-r", "t.tn", "-e", "span:web:request { print(blocked) }").stdout
    assert int(blocked) == subject["blocked_ns"]


@heavy
def test_where_scopes_overlap_the_earliest_counts(lab):
    """The first waits for its next step while the second sleeps. It may be preempted on its way to that wait."""
    tracer = lab.launch("-o", "t.tn", "--why", "--", PROGRAMS / "keyed")
    steps(tracer, "0 entry 1; 1 scope 1; 2 scope 1")
    threads = list(Path(f"/proc/{int(tracer.greeting)}/task").iterdir())
    wait_until(lambda: all(process_state(thread.name) == "S" for thread in threads))
    times = steps(tracer, "2 sleep 60; 1 leave; 2 sleep 20; 2 leave; 0 exit 1")
    tracer.finish()
    causes = causes_of(subject := by_id(ask_json("why", "t.tn"))["1"])
    assert causes["lock"]["ns"] > 59 * MILLISECOND
    not_blocked = subject["running_ns"] + subject["runnable_ns"]
    assert 19 * MILLISECOND - not_blocked < causes["sleep"]["ns"] < times[2] - times[1]


@heavy
def test_why_names_the_request_that_held_the_lock(lab):
    script = "0 entry 1; 0 entry 2; 1 scope 1; 2 scope 2; 1 hold 80; 2 wait; 2 exit 2; 2 leave; 1 leave; 0 exit 1"
    times = record(lab, script, "--why")
    # Or else another wait may be the longest.
    assume(times[6] - times[0] < 150 * MILLISECOND)
    holder = by_id(ask_json("why", "t.tn"))["2"]["causes"][0]["by"]
    assert (holder["thread"], holder["name"], holder["text"]) == ("worker1", "web.request", "GET /1")


@heavy
def test_a_snap_knows_what_its_history_has_overwritten(lab):
    """The first request's entry is gone, and so are the second's scopes."""
    program, tracer = attach(lab, "--why", "-X", "buffers=8k")
    steps(program, "0 entry 1; 2 entry 2; 0 scope 2; 0 sleep 50; 0 leave; 1 scope 1; 0 noise 5000; 2 exit 2")
    subjects = by_id(ask_json("why", snap := tracer.snap(), "--slowest", 5))
    assert subjects["1"]["open"] and subjects["1"]["text"] == "GET /1" and "lock" in causes_of(subjects["1"])
    assert subjects["2"]["unknown_ns"] > 50 * MILLISECOND
    assert by_id(slowest(snap))["1"]["open"]


@heavy
def test_no_request_is_paired_across_a_suspension(lab):
    """Its id is used again meanwhile, so the exit is not the entry's."""
    program, tracer = attach(lab, "-o", "t.tn")
    steps(program, "0 entry 1; 1 noise 1; 2 noise 1")
    tracer.command("suspend")
    steps(program, "1 exit 1; 0 entry 1")
    tracer.command("resume")
    steps(program, "1 exit 1; 0 entry 2; 2 exit 2")
    assert info(tracer.snap())["open_spans"] == []
    tracer.interrupt()
    assert list(by_id(slowest())) == ["2"]
    result = tracenote("query", "-r", "t.tn", "-e", 'span:web:request { printf("%s\\n", text) }')
    assert result.stdout.split() == ["GET", "/2"] and "1 spans were left out" in result.stderr


@heavy
def test_a_filter_on_threads_pairs_no_wrong_ends(lab):
    record(lab, "0 entry 1; 1 exit 1; 1 entry 1; 0 exit 1; 0 entry 2; 0 exit 2")
    assert list(by_id(slowest("t.tn", "--threads", "loop"))) == ["2"]


@heavy
@pytest.mark.unsanitized
@pytest.mark.parametrize("count", [100_000, 100_005])
def test_past_the_limit_the_oldest_are_cut(lab, count):
    record(lab, f"0 entries {count}; 0 exits {count}", "--ring-size", "32m")
    result = tracenote("report", "--json", "t.tn")
    [node] = json.loads(result.stdout)
    assert (node["count"], node["cut"]) == (100_000, count - 100_000)
    assert ("as 100000 were open: 5;" in result.stderr) == (count > 100_000)


@heavy
def test_slow_says_when_it_has_no_room_to_time_a_request(lab):
    program, tracer = attach(lab, "-X", "trigger=slow{web.request,1000s,snap}")
    steps(program, "0 entries 100001")
    assert "at most 100000 open requests" in tracer.wait_for_message("slow{}")


@heavy
def test_an_id_that_is_used_again_cuts_the_older_span(lab):
    times = record(lab, "0 entry 1; 0 sleep 20; 0 entry 1; 0 exit 1")
    [span] = slowest()
    assert_timed_by(span["duration_ns"], times, 2, 3)
    assert "cut by an entry with the same id: 1;" in tracenote("report", "t.tn").stderr


@heavy
@pytest.mark.parametrize(("order", "is_interleaved"), [("1 2", True), ("2 1", False), ("7 8", False)])
def test_interleaved_spans_are_noticed(lab, order, is_interleaved):
    record(lab, "0 open 1; 0 open 2; " + "; ".join(f"0 close {id}" for id in order.split()))
    note = r"look interleaved: 1; web.nested.* differ in id.*TN_ASYNC_ENTRY"
    assert bool(re.search(note, tracenote("report", "t.tn").stderr)) == is_interleaved


@pytest.mark.parametrize("is_live", [True, pytest.param(False, marks=heavy)])
def test_a_query_pairs_by_id(lab, is_live):
    script = """span:web:request { printf("%s %d %d\\n", text, failed, duration) }
        usdt:web:login { printf("in %s\\n", span) }"""
    logins = "1 scope 9; 1 login a; 1 child q; 1 login a; 1 leave; 1 leave; 1 login a"
    line = f"0 sleep 0; {OVERLAPPING}; {logins}"
    if is_live:
        result = tracenote("query", "-c", PROGRAMS / "keyed", "-o", "out", "-e", script, input=f"{line}\n")
        times, output = list(map(int, result.stdout.splitlines()[1].split())), Path("out").read_text()
    else:
        times, output = record(lab, line), tracenote("query", "-r", "t.tn", "-e", script).stdout
    first, second = re.findall(r"^(GET /\d \d) (\d+)", output, re.M)
    assert (first[0], second[0]) == ("GET /1 0", "GET /2 1")
    assert_timed_by(int(first[1]), times, 1, 5)
    assert_timed_by(int(second[1]), times, 3, 7)
    assert re.findall("^in (.*)", output, re.M) == ["web.request", "db.query", ""]


@heavy
@pytest.mark.parametrize(
    ("header", "is_valid"),
    [
        (TRACEPARENT, True),
        (f"01{TRACEPARENT[2:]}-more", True),
        (f"{TRACEPARENT}-more", False),
        (TRACEPARENT.upper(), False),
        (TRACEPARENT.replace(PARENT_ID, "0" * 16), False),
        (TRACEPARENT[:40], False),
    ],
)
def test_a_traceparent_puts_a_request_in_its_caller_s_trace(lab, header, is_valid):
    """The child has closed before the tag comes."""
    record(lab, f"0 entry 1; 1 scope 1; 1 child q; 1 leave; 1 traceparent {header}; 1 leave; 0 exit 1")
    child, request = exported_spans("t.tn")
    assert (child["traceId"], child["parentSpanId"]) == (request["traceId"], request["spanId"])
    assert (request["traceId"] == TRACE_ID, request.get("parentSpanId")) == (is_valid, PARENT_ID if is_valid else None)
    assert attributes_of(request)["span_id"] == "1"


@heavy
def test_the_example_s_durations_are_those_of_its_own_clock():
    """It reads its clock just outside each hit, so the medians show what a preemption would hide."""
    output = tracenote("run", "-o", "t.tn", "--", BUILD / "examples/pool", 40).stdout
    own, spans = dict(re.findall(r"request (\d+) took (\d+) ns", output)), by_id(slowest())
    assert own.keys() == spans.keys() and len(own) == 40
    excess = sorted(int(own[id]) - spans[id]["duration_ns"] for id in own)
    assert excess[0] >= 0 and excess[20] < MILLISECOND


@heavy
def test_an_exec_ends_the_timing_of_requests(lab):
    source = """#include <tracenote.h>
        #include <unistd.h>
        int main(int count, char **words) {
            TN_ASYNC_ENTRY(web, request, count, "");
            if (count == 1) execl(words[0], words[0], "again", NULL);
            write(1, "\\n", 1); read(0, words, 1);
            TN_ASYNC_EXIT(web, request, count, ""); }"""
    run("gcc", "-w", "-I", ROOT / "include", "-xc", "-", "-o", "again", input=source)
    tracer = lab.launch("-X", "maximal=all,trigger=slow{web.request,500ms,snap}", "--", "./again")
    hits = records(snap := wait_until(lab.snaps)[0])
    assume(len(hits) == 2 and milliseconds_between(*hits) < 500)
    assert [each["span_id"] for each in info(snap)["open_spans"]] == ["2"]
    assert [trigger["fired"] for trigger in tracer.status()["triggers"]] == [1]
