"""The stacktrace action and `callers`, in a program that has no frame pointers."""

import os
import random
import re
import shutil
import struct
from pathlib import Path

import pytest

from harness import (
    IN_VM,
    PROGRAMS,
    ROOT,
    assert_accounted_for,
    assume,
    info,
    json_lines,
    milliseconds_between,
    records,
    run,
    tracenote,
    wait_until,
)

CALLS = PROGRAMS / "calls/calls"
SOURCES = ROOT / "tests/programs/calls"
AT_LEAF = "maximal=calls.leaf,trigger=tpnid{calls.leaf,jstacktrace}"


def line_of(comment, source="main.c"):
    lines = (SOURCES / source).read_text().split("\n")
    (number,) = [i + 1 for i, line in enumerate(lines) if line.endswith(f"/* {comment} */")]
    return number


FIRST_CALL = [
    ("leaf", line_of("at leaf")),
    ("inlined", line_of("calls leaf")),
    ("middle", line_of("calls inlined")),
    ("outer", line_of("calls middle first")),
    ("main", line_of("runs a command")),
]


def place(frame):
    return frame["function"], frame["line"]


def own_frames(hit):
    """Those outside the C library, whose debug information may or may not be installed."""
    return [frame for frame in hit["stack"] if "libc." not in (frame["object"] or "")]


def functions(hit):
    return [frame["function"] for frame in own_frames(hit)]


def assert_is_first_call(hit):
    assert [place(frame) for frame in hit["stack"][:5]] == FIRST_CALL
    assert hit["stack"][0]["file"].endswith("calls/main.c") and functions(hit)[5:] == ["_start"]


def trace(options, commands, program=CALLS, *more):
    tracenote("run", *more, "-o", "t.tn", "-X", options, program, input=commands)
    return records("t.tn")


def test_stacks_are_whole_after_the_process_has_gone():
    commands = "outer 1\nthread 1\nplugin 1\nlarge 1\n"
    first, second, thread, plugin, large = trace(AT_LEAF, commands, PROGRAMS / "calls/calls-split")
    assert_is_first_call(first)
    assert place(second["stack"][3]) == ("outer", line_of("calls middle again"))
    assert functions(thread) == ["leaf", "thread_main"]
    assert place(plugin["stack"][1]) == ("visit", line_of("calls back", "visitor.c"))
    assert functions(plugin) == ["leaf", "visit", "in_plugin", "main", "_start"]
    # On arm64 a return address is at the near end of its frame, so one more can be read.
    assert [name for name in functions(large) if name != "main"] == [
        "leaf",
        "with_large_frame",
        "[incomplete]",
    ]


def test_a_stack_passes_through_a_signal_handler():
    (hit,) = trace(AT_LEAF, "signal 1\n")
    named = [function for function in functions(hit) if function]
    assert named == ["leaf", "on_signal", "interrupted", "main", "_start"]


def test_a_stack_has_the_line_that_a_signal_interrupted():
    """It is in a leaf function, which no frame pointer leads to."""
    (hit,) = trace(AT_LEAF, "fault 8\n")
    named = [frame for frame in own_frames(hit) if frame["function"]]
    assert [frame["function"] for frame in named] == ["leaf", "on_fault", "load_from", "faults", "main", "_start"]
    assert place(named[2]) == ("load_from", line_of("the faulting line"))


def test_callers_are_the_lines_of_the_calls():
    hits = trace("callers,methods=leaf,minimal={calls{entry},mt},maximal=calls.outer", "outer 1\n")
    assert all(("caller" in hit) == (hit["type"] == "entry") for hit in hits)
    inner = [("inlined__entry", FIRST_CALL[2]), ("leaf__entry", FIRST_CALL[1])]
    assert [(hit["name"], place(hit["caller"])) for hit in hits if "caller" in hit] == [
        ("outer__entry", FIRST_CALL[4]),
        ("middle__entry", FIRST_CALL[3]),
        *inner,
        ("middle__entry", ("outer", line_of("calls middle again"))),
        *inner,
    ]


@pytest.mark.heavy
def test_a_slow_span_ends_with_its_stack():
    hits = trace("methods=naps,maximal=mt,trigger=slow{mt.naps,1s,stacktrace}", "nap 0\nnap 1200\n")
    assume(milliseconds_between(*hits[:2]) < 1000)
    assert ["stack" in hit for hit in hits] == [False, False, False, True]
    assert functions(hits[3]) == ["naps", "main", "_start"]


@pytest.mark.heavy
def test_stacks_reach_every_destination_and_outlive_the_tracer(lab):
    copy = lab.private_copy(CALLS)
    program = lab.start(copy)
    tracer = lab.attach(program, "-X", "print=calls.leaf,exception=calls.leaf")
    tracer.set("callers,maximal=calls.outer,trigger=tpnid{calls.leaf,stacktrace,0,1}")
    copy.unlink()
    program.ask("outer 1")
    assert tracer.line().endswith("- 1")
    shown = [f"    [{i + 1}] {name} (main.c:{line})" for i, (name, line) in enumerate(FIRST_CALL)]
    assert [tracer.line() for _ in shown] == shown
    snap = tracer.snap()
    tracer.kill()
    program.finish()
    tracer.command("recover", "-o", "recovered.tn")
    for path in (snap, "recovered.tn"):
        entry, first, second, _ = records(path, status=None)
        assert_is_first_call(first)
        assert "stack" not in second and place(entry["caller"]) == FIRST_CALL[4]
        text = tracenote("format", path, status=None).stdout
        assert "\n".join(shown) in text and f"<- main (main.c:{FIRST_CALL[4][1]})\n" in text


@pytest.mark.heavy
def test_a_listener_gets_stacks_as_json(lab):
    program = lab.start("calls/calls")
    tracer = lab.attach(program, "-X", "methods=outer,external=mt,trigger=method{outer,stacktrace}")
    tail = lab.tracer("tail", "--json", name=tracer.name, small=False)
    wait_until(lambda: tracer.status()["listeners"])
    program.ask("outer 1")
    assert functions(json_lines(tail.line())[0]) == ["outer", "main", "_start"]


@pytest.mark.heavy
def test_a_program_that_is_read_late_keeps_its_own_frames(lab):
    """By the time that the tracer runs again, the library is closed and the processes are gone."""
    shutil.copy(PROGRAMS / "calls/libvisitor.so", ".")
    program = lab.start(
        lab.private_copy(CALLS), env={**os.environ, "LD_PRELOAD": "./libvisitor.so"}
    )
    tracer = lab.attach(program, "--follow", "-X", AT_LEAF, "-o", "t.tn")
    tracer.pause()
    program.ask("child 1")
    program.ask("plugin 1")
    program.finish()
    tracer.unpause()
    tracer.finish()
    child, plugin = records("t.tn")
    assert functions(child) == ["leaf", "in_child", "main", "_start"]
    assert functions(plugin) == ["leaf", "visit", "in_plugin", "main", "_start"]


@pytest.mark.heavy
def test_the_depth_is_limited():
    (hit,) = trace(AT_LEAF + ",stackdepth=3", "recurse 9\n")
    assert functions(hit) == ["leaf", "recurse", "recurse"]
    shallow, deep = trace(AT_LEAF, "recurse 900\nrecurse 2000\n")
    assert functions(shallow) == ["leaf", *["recurse"] * 901, "main", "_start"]
    assert functions(deep) == ["leaf", *["recurse"] * 1022, "[incomplete]"]


@pytest.mark.heavy
def test_a_hit_whose_stack_does_not_fit_is_counted_as_lost(lab):
    program = lab.start("calls/calls")
    tracer = lab.attach(program, "-X", AT_LEAF, "-o", "t.tn")
    tracer.pause()
    program.ask("repeat 5000")
    tracer.unpause()
    tracer.interrupt()
    summary = info("t.tn")
    assert summary["counts"] == {"calls.leaf": 5000} and summary["lost"] and summary["records"]
    assert_accounted_for(summary)
    hits = [hit for hit in records("t.tn") if hit["type"] != "lost"]
    assert {tuple(functions(hit)) for hit in hits} == {("leaf", "repeat", "main", "_start")}


@pytest.mark.heavy
def test_without_debug_information_frames_are_offsets(lab):
    shutil.copy(PROGRAMS / "calls/calls-split", "bare")
    frames = own_frames(trace(AT_LEAF, "outer 1\n", "./bare")[0])
    assert [place(frame) for frame in frames] == [(None, FIRST_CALL[0][1])] + [(None, None)] * 4
    named = run("addr2line", "-fie", CALLS, *(frame["offset"] for frame in frames)).stdout
    assert named.split("\n")[0:12:2] == [name for name, _ in FIRST_CALL] + ["_start"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    "build", ["clang -O2", "gcc -O0", "gcc -O2 -gdwarf-4 -no-pie", "gcc -O2 -static -w"]
)
def test_other_builds_give_the_same_lines(build):
    sources = (SOURCES / "main.c", SOURCES / "shapes.S")
    run(*build.split(), "-g", "-D_GNU_SOURCE", f"-I{ROOT}/include", "-o", "built", *sources)
    hits = trace(AT_LEAF + ",callers,maximal=calls{entry}", "outer 1\n", "./built")
    assert [place(hit["caller"]) for hit in hits[:3]] == FIRST_CALL[:1:-1]
    assert [place(frame) for frame in hits[3]["stack"][:5]] == FIRST_CALL
    assert hits[3]["stack"][-1]["function"] == "_start"


@pytest.mark.heavy
def test_a_link_to_a_pipe_is_not_opened(lab):
    os.mkfifo("pipe")
    Path("link").write_bytes(f"{lab.folder}/pipe".encode() + b"\0" + b"\x5a" * 20)
    run("objcopy", "--add-section", ".gnu_debugaltlink=link", CALLS, "linked")
    hit = trace(AT_LEAF, "outer 1\n", "./linked")[0]
    assert functions(hit) == ["leaf", "middle", "outer", "main", "_start"]


@pytest.mark.heavy
def test_damaged_debug_information_costs_only_names(lab):
    whole = CALLS.read_bytes()
    table = run("readelf", "-SW", CALLS).stdout
    sections = re.findall(r"(?:\.debug_\w+|\.eh_frame\w*) +\w+ +\w+ (\w+) (\w+)", table)
    generator = random.Random(1)
    for start, size in sections:
        damaged = bytearray(whole)
        for _ in range(20):
            offset = int(start, 16) + generator.randrange(int(size, 16) - 1)
            struct.pack_into("H", damaged, offset, generator.choice([0, 0xFFFF, offset % 65536]))
        Path("damaged").write_bytes(damaged)
        Path("damaged").chmod(0o755)
        hits = trace(AT_LEAF + ",callers,methods=*,count=mt", "outer 1\nsignal 1\n", "./damaged")
        assert [bool(hit["stack"]) for hit in hits] == [True] * 3
        os.unlink("damaged")
    assert len(sections) > 6


AT_STEP = "maximal=stacks.step,trigger=tpnid{stacks.step,stacktrace}"


@pytest.mark.parametrize(
    "command, caller",
    [
        ("coroutine", "in_coroutine"),
        pytest.param("near", "in_coroutine", marks=pytest.mark.heavy),
        ("timer", "in_handler"),
    ],
)
def test_a_stack_in_the_heap_is_copied_only_to_its_end(lab, command, caller):
    """A copy of all that can be read above it would overflow the ring while the tracer is stopped."""
    if IN_VM and command == "timer":
        pytest.skip("under emulation, a signal takes longer than the timer's period")
    program = lab.start("stacks")
    tracer = lab.attach(program, "-o", "t.tn", "-X", AT_STEP)
    program.ask(f"{command} 1")
    tracer.snap()
    tracer.pause()
    program.ask(f"{command} 200")
    tracer.unpause()
    tracer.interrupt()
    assert [functions(hit)[:2] for hit in records("t.tn")] == [["step", caller]] * 201


@pytest.mark.heavy
def test_a_scopes_exit_has_the_stack_of_its_function():
    options = "maximal=stacks,trigger=slow{stacks.scope,1ns,stacktrace}"
    _, end = trace(options, "scope\n", PROGRAMS / "stacks")
    assert functions(end)[0] == "in_scope" and functions(end)[-1] == "_start"
    shown = tracenote("report", "--slowest", 1, "t.tn").stdout
    assert re.search(r"exit_stack:\n +in_scope \(.*stacks.c:\d+\)\n", shown) and "\\n" not in shown
