"""Spans, tags, links and counters, from the program to the records and the pairs they make."""

import errno
import json
import os
import shutil

import pytest

from harness import records, run, tracenote
from marks import MARKS, by_path, export, record, report

SECOND = 10**9


def ask_all(program, *commands):
    for command in commands:
        assert program.ask(command).endswith("ok")


def test_the_library_makes_every_mark():
    record("library")
    found = records("t.tn")
    assert {each["component"] for each in found} == {"tn"}
    link = found[8]["args"][0]
    assert [(each["type"], *each["args"]) for each in found] == [
        ("entry", "rpc.call"),
        ("tag", "tag", "peer"),
        ("tag", "id", 7),
        ("tag", "attempt", 1),
        ("tag", "attempt", 1),
        ("tag", "attempt", 2),
        ("tag", "range", 3, -4),
        ("tag", "who", "ada"),
        ("link_out", link),
        ("event", "plain"),
        ("event", "sent.header"),
        ("event", "tagged", "t", 0),
        ("event", "named", "t"),
        ("event", "numbered", 5),
        ("tag", "tag", "done"),
        ("exit", "never compared"),
        ("entry", "reply"),
        ("link_in", link),
        ("tag", "id", 9),
        ("exit", ""),
        *(("counter", "queue", value, "count", 2, 1) for value in (1, 2**33, 0.25, 0.5)),
    ]
    # The counter's time holds for one emit.
    assert [index for index, each in enumerate(found) if "at_ns" in each] == [13, 20]
    assert found[13]["at_ns"] == found[20]["at_ns"] < found[0]["time_ns"]
    tags = {span["name"]: span["tags"] for span in report("t.tn", "--slowest", 2)}
    assert tags["reply"] == {"id": 9}
    assert tags["rpc.call"] == {
        "tag": "peer",
        "id": 7,
        "attempt": 1,
        "attempt (1)": 2,
        "range": "3:-4",
        "who": "ada",
        "tag (1)": "done",
    }


@pytest.mark.heavy
def test_wrong_counters_are_refused_traced_or_not():
    refused = f"4 {-errno.EINVAL} {-errno.EINVAL} {-errno.EINVAL} 0"
    assert run(MARKS, input="refusals\n").stdout.endswith(f"{refused} 1 ok\n")
    assert record("refusals") == [f"{refused} 0 ok"]
    assert [(each["type"], "at_ns" in each) for each in records("t.tn")] == [
        ("counter", False),
        ("link_out", False),
    ]


@pytest.mark.parametrize("is_shifted", [False, pytest.param(True, marks=pytest.mark.heavy)])
def test_each_clock_is_converted(is_shifted):
    shift = ["unshare", "--time", "--fork", "--monotonic", "5000", "--boottime", "9000"]
    [answer] = record("clocks", prefix=shift if is_shifted else [])
    *timed, unknown = records("t.tn")
    assert [each["args"] for each in timed] == [[0], [5], [1], [6], [4], [7]]
    for before, each in zip(answer.split(), timed):
        # Reading the offsets between clocks is not exact, and least so under emulation.
        slack = 0 if each["args"][0] in (0, 5) else SECOND // 100
        assert int(before) - slack <= int(each["at_ns"]) + SECOND <= int(each["time_ns"]) + slack
    assert unknown["at_ns"] is None
    assert tracenote("format", "t.tn").stdout.count(" (at 20") == 6


BREAKS = {
    "tn_suspend": lambda program, tracer: ask_all(program, "pause"),
    "tn_suspend_this": lambda program, tracer: ask_all(program, "pause_this"),
    "suspend": lambda program, tracer: [tracer.command(verb) for verb in ("suspend", "resume")],
    "suspend one": lambda program, tracer: [
        tracer.command(verb, "--tid", program.pid) for verb in ("suspend", "resume")
    ],
    "trigger": lambda program, tracer: (
        tracer.set("trigger=tpnid{tn.event,suspendthis},trigger=tpnid{tn.tag,resumethis}"),
        ask_all(program, "event off", "tag on now"),
    ),
    "deselection": lambda program, tracer: (
        tracer.set("none=app.outer"),
        ask_all(program, "leave", "enter 2"),
        tracer.set("maximal=app.outer"),
    ),
    "a printed record first": lambda program, tracer: (
        tracer.set("none=tn.event,print=tn.event"),
        ask_all(program, "pause", "event printed"),
    ),
}


@pytest.mark.heavy
@pytest.mark.parametrize(
    "cause",
    [pytest.param(name, marks=[] if "_" in name else [pytest.mark.heavy]) for name in BREAKS],
)
def test_no_span_is_paired_across(lab, cause):
    program = lab.start("marks")
    tracer = lab.attach(program, "-o", "t.tn")
    ask_all(program, "enter 0", "leave", "enter 1")
    BREAKS[cause](program, tracer)
    ask_all(program, "leave", "enter 3", "leave")
    snap = tracer.snap()
    tracer.interrupt()
    for trace in ("t.tn", snap):
        assert by_path(report(trace), "count", "cut") == {"app.outer": (2, 2)}
        assert sorted(span["text"] for span in report(trace, "--slowest", 9)) == ["0", "3"]


@pytest.mark.heavy
def test_a_change_to_other_tracepoints_cuts_nothing(lab):
    program = lab.start("marks")
    tracer = lab.attach(program, "-o", "t.tn")
    ask_all(program, "enter 1", "set none=app.cached", "set count=app.outer", "leave")
    tracer.interrupt()
    assert by_path(report("t.tn"), "count", "cut") == {"app.outer": (1, 0)}


@pytest.mark.kernel_way  # a lane that is full drops its oldest records instead
def test_no_span_is_paired_across_a_full_ring(lab):
    program = lab.start("marks")
    os.sched_setaffinity(program.pid, {min(os.sched_getaffinity(0))})  # each CPU has a ring
    tracer = lab.attach(program, "-o", "t.tn", "--ring-size", "64k", small=False)
    ask_all(program, "enter 1")
    tracer.pause()
    ask_all(program, "flood 5000 1", "leave", "enter 2")
    tracer.unpause()
    tracer.snap()
    ask_all(program, "leave")
    tracer.interrupt()
    result = tracenote("report", "--json", "t.tn")
    # A small record may still fit in a ring that has no room for a large one.
    ends = [each for each in records("t.tn") if each.get("name", "").startswith("outer__")]
    assert len(ends) in (2, 3)
    assert by_path(json.loads(result.stdout), "count", "cut")["app.outer"] == (0, len(ends))
    assert "lost records" in result.stderr
    events = json.loads(export("chrome", "t.tn"))["traceEvents"]
    lost = sum(event["args"]["count"] for event in events if event["name"].startswith("lost "))
    assert lost == sum(each.get("count", 0) for each in records("t.tn")) > 0


@pytest.mark.heavy
def test_spans_at_the_edges_of_a_snap_are_shown_as_cut(lab):
    program = lab.start("marks")
    ask_all(program, "enter 1", "start early")
    tracer = lab.attach(program, "-X", "maximal=all")
    ask_all(program, "tag who ada", "stop early", "leave", "enter 2", "leave")
    ask_all(program, "enter 3", "start inner", "stop", "start late")
    snap = tracer.snap()
    tree = sorted(report(snap), key=lambda root: root["name"])
    assert by_path(tree, "count", "cut") == {
        "app.outer": (1, 2),
        "app.outer/inner": (1, 0),
        "app.outer/late": (0, 1),
        "early": (0, 1),
    }
    slowest = {(span["name"], span["open"]): span for span in report(snap, "--slowest", 9)}
    assert sorted(slowest) == [("app.outer", False), ("app.outer", True), ("inner", False), ("late", True)]
    assert "late  [still open]" in tracenote("report", "--slowest", 9, snap).stdout
    whole = slowest["app.outer", False]
    assert tree[0]["self_ns"] == tree[0]["mean_ns"] == tree[0]["max_ns"] == whole["duration_ns"]
    assert tree[0]["value_ns"] == whole["duration_ns"] + tree[0]["children"][0]["value_ns"]
    assert "app.outer  [and 2 cut]" in tracenote("report", snap).stdout
    events = json.loads(export("chrome", snap))["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [(each["name"], each["args"].get("tracenote_cut")) for each in slices] == [
        ("early", "unknown start"),
        ("app.outer", "unknown start"),
        ("app.outer", None),
        ("inner", None),
        ("late", "unfinished"),
        ("app.outer", "unfinished"),
    ]
    assert slices[0]["args"]["who"] == "ada"


@pytest.mark.heavy
def test_an_exit_leaves_the_spans_inside_it_unfinished():
    record("enter 1", "start left", "leave", "tag stray 1", "send 1", "enter 2", "stop", "leave")
    assert by_path(report("t.tn"), "count", "cut") == {
        "app.outer": (2, 0),
        "app.outer/left": (0, 1),
    }
    notes = tracenote("export", "--to", "chrome", "-o", "t.json", "t.tn").stderr
    assert "tags outside any span: 1;" in notes and "link ends outside any span: 1;" in notes


def test_a_span_with_no_start_keeps_its_allocations_and_a_stray_exit_is_counted():
    record("allocate 5", "enter 1", "allocate 30", "pause", "allocate 70", "leave", "allocate 1")
    found = by_path(report("t.tn", "--alloc"), "self_bytes")
    assert found == {"app.outer": 100, "(outside spans)": 6}
    record("enter 1", "stop", "leave")
    assert "exits that closed no span: 1;" in tracenote("report", "t.tn").stderr


@pytest.mark.heavy
def test_snaps_of_one_recorder_are_one_trace(lab):
    program = lab.start("marks")
    tracer, other = (lab.attach(program, "-X", "maximal=all") for _ in range(2))
    ask_all(program, "enter 1", "leave", "enter 2")
    first = tracer.snap()
    ask_all(program, "start inner", "stop", "leave", "enter 3", "leave")
    second = tracer.snap()
    for files in ((first, second), (second, first)):
        assert records(*files) == records(second)
        assert {each["pid"] for each in json.loads(export("chrome", *files))["traceEvents"]} == {program.pid}
        assert by_path(report(*files), "count", "cut") == {"app.outer": (3, 0), "app.outer/inner": (1, 0)}
    result = tracenote("export", "--to", "chrome", "-o", "-", second, other.snap())
    events = json.loads(result.stdout)["traceEvents"]
    assert len({(each["pid"], each["tid"]) for each in events if each["ph"] == "X"}) == 2
    assert "same process and time as another recorder's: 1;" in result.stderr


def flows(*traces):
    """The names of the slices at the two ends of each flow."""
    events = json.loads(export("chrome", *traces))["traceEvents"]

    def around(end):
        [name] = [
            each["name"]
            for each in events
            if each["ph"] == "X"
            and each["tid"] == end["tid"]
            and each["ts"] <= end["ts"] <= each["ts"] + each["dur"]
        ]
        return name

    ends = [event for event in events if event["ph"] in "sf"]
    return [(around(start), around(end)) for start, end in zip(ends[::2], ends[1::2])]


@pytest.mark.heavy
def test_links_join_processes_in_separate_files(lab):
    one, two = lab.start("marks"), lab.start("marks")
    tracers = [lab.attach(one, "-o", "1.tn"), lab.attach(two, "-o", "2.tn")]
    ask_all(one, "start sender")
    link = one.ask("out").split()[0]
    for name in ("first", "second"):
        ask_all(two, f"start {name}", f"in {link}", "stop")
    ask_all(two, "start eager", "receive 5", "stop", "start own", "send 6", "stop")
    ask_all(one, "send 5", *["send 6"] * 5000, "stop")
    ask_all(two, "start near", "receive 6", "stop", "start lonely", "receive 7", "stop")
    for tracer in tracers:
        tracer.interrupt()
    expected = [("sender", "first"), ("sender", "second"), ("sender", "eager"), ("own", "near")]
    assert flows("1.tn", "2.tn") == flows("2.tn", "1.tn") == expected
    notes = tracenote("export", "--to", "otlp", "-o", "t.json", "1.tn", "2.tn").stderr
    assert "links in with no link out: 1;" in notes


@pytest.mark.heavy
def test_one_pid_on_two_hosts_is_two_processes(lab):
    for host in ("east", "west"):
        script = f'hostname {host} && exec "$@"'
        jail = ["unshare", "--uts", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "-"]
        tracer = lab.tracer("run", "-o", f"{host}.tn", MARKS, prefix=jail)
        tracer.line()
        ask_all(tracer, "enter 1", "leave")
        tracer.finish()
    assert len({each["pid"] for each in records("east.tn", "west.tn")}) == 1
    assert by_path(report("east.tn", "west.tn"), "count") == {"app.outer": 2}
    events = json.loads(export("chrome", "west.tn", "east.tn"))["traceEvents"]
    hosts = {each["pid"]: each["args"]["name"][:4] for each in events if "process" in each["name"]}
    assert [hosts[each["pid"]] for each in events if each["ph"] == "X"] == ["east", "west"]


@pytest.mark.heavy
def test_no_span_is_paired_across_damage(lab):
    record("enter 1", "flood 40000 1", "leave", flags=["--ring-size", "16m"])
    whole = by_path(report("t.tn"), "count", "cut")
    assert whole == {"app.outer": (1, 0), "app.outer/task 0": (40000, 0)}
    shutil.copy("t.tn", "damaged.tn")
    with open("damaged.tn", "r+b") as file:
        file.seek(file.seek(0, 2) // 2)
        file.write(b"damage")
    result = tracenote("report", "--json", "damaged.tn", status=1)
    assert by_path(json.loads(result.stdout), "count", "cut")["app.outer"] == (0, 2)
    assert "damaged in 1 place" in result.stderr
    script = 'span:app:outer { printf("paired"); }'
    assert "paired" in tracenote("query", "-r", "t.tn", "-e", script).stdout
    assert "paired" not in tracenote("query", "-r", "damaged.tn", "-e", script, status=1).stdout
