"""The commands that read a trace pass tests/span_cases.txt. Each case is written as a file."""

import json

import pytest

from crafted import ENTRY, EVENT, EXIT, FILE_HEADER, SUMMARY, chunk, entry, fields, number, save
from harness import tracenote
from span_cases import HITS, Case, Step, cases_for, component_of, full_name

TYPES = {"enter": ENTRY, "exit": EXIT, "fail": 5, "event": EVENT}
ENTRY_CLOCK, ENTRY_THREAD, ENTRY_SITE, ENTRY_LOSS, ENTRY_FIRST_HIT = 1, 2, 3, 4, 32
SITE_FUNCTION, SITE_STACK_POINTER = 8, 16
RECORD_MINIMAL, RECORD_AFTER_BREAK = 1, 2
STACK_TOP, FRAME_SIZE = 0x7000, 0x100
MAX_SHOWN_DEPTH, MAX_SHOWN_CALLERS = 100, 8

Site = tuple[str, tuple[str, ...]]


def time_of(index: int) -> int:
    return 1000 * (index + 1)


def define(index: int, verb: str, names: tuple[str, ...]) -> bytes:
    component = component_of(names[0] if names else "a")
    spans = ",".join(name.lower() for name in names if name != "n")
    name = "n" if (verb, names) == ("enter", ("n",)) else f"p{index}"
    tracepoint = (component, name, index, TYPES[verb], 3, "", spans, "", "")
    flags = SITE_FUNCTION | SITE_STACK_POINTER if component == "mt" else 0
    return entry(ENTRY_SITE, index, *tracepoint, "/bin/app", "", "app.c", 1, "", flags, "", 0)


def encode_hit(step: Step, site: int, follows_break: bool) -> bytes:
    flags = RECORD_AFTER_BREAK if follows_break else 0
    flags |= RECORD_MINIMAL if step.is_function and not step.level else 0
    payload = b"\0" + number(STACK_TOP - FRAME_SIZE * step.level) if step.level else b""
    thread = entry(ENTRY_THREAD, 0, step.pid, step.thread, "thread")
    return thread + fields(ENTRY_FIRST_HIT + site, 0, 0, flags, payload)


def run_on(case: Case, *command: object) -> str:
    """A step's time tells which it is."""
    hits = [step for step in case.steps if step.verb in HITS]
    sites: list[Site] = sorted({(step.verb, step.names) for step in hits})
    # A query refuses a span whose exit is not defined.
    sites += sorted({("exit", step.names) for step in hits if step.verb == "enter"} - set(sites))
    chunks = [b"".join(define(index, *site) for index, site in enumerate(sites))]
    broken = set()
    for index, step in enumerate(case.steps):
        chunks[-1] += entry(ENTRY_CLOCK, time_of(index), 0)
        if step.verb == "break":
            broken.add(step.thread)
        elif step.verb == "gap":
            chunks[-1] += entry(ENTRY_LOSS, 0, 1, int(step.operand), "test")
        elif step.verb == "overflow":
            chunks[-1] += entry(ENTRY_LOSS, 1, 0, step.pid, "ring full")
        elif step.verb == "damage":
            chunks.append(b"")
        else:
            site = sites.index((step.verb, step.names))
            chunks[-1] += encode_hit(step, site, step.thread in broken)
            broken.discard(step.thread)
    chunks[-1] += SUMMARY
    path = save(FILE_HEADER + b"".join(chunk(2 * i, each) for i, each in enumerate(chunks)))
    return str(tracenote(*command, path, status=int(len(chunks) > 1)).stdout)


def expected_pairs(case: Case) -> list[tuple[int, int, bool]]:
    """The times of each entry and its exit, and whether it failed, in the order that they close."""
    starts = {step.operand: i for i, step in enumerate(case.steps) if step.verb == "enter"}
    return [
        (time_of(starts[span]), time_of(index), step.verb == "fail")
        for index, step in enumerate(case.steps)
        for span in step.pairs
    ]


def each_case(checker: str) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("case", cases_for(checker), ids=lambda case: case.title)


@each_case("report")
def test_report(case: Case) -> None:
    found = []
    for span in json.loads(run_on(case, "report", "--json", "--slowest", 1000)):
        start = int(span["time_ns"])
        [opening] = [step for index, step in enumerate(case.steps) if time_of(index) == start]
        found.append((start, start + span["duration_ns"], span["failed"]))
        assert span["name"] == full_name(opening.operand)
        assert span["within"] == [full_name(s) for s in opening.around[::-1][:MAX_SHOWN_CALLERS]]
    assert sorted(found) == sorted(expected_pairs(case))


@each_case("format")
def test_format(case: Case) -> None:
    """A line has no text, so it is as long as its columns and its indentation."""
    lines = [line for line in run_on(case, "format", "--indent").split("\n") if "0x0000" in line]
    assert [(len(line) - len(lines[0])) / 2 - line.count(" *<") / 2 for line in lines] == [
        min(len(step.around), MAX_SHOWN_DEPTH) for step in case.steps if step.verb in HITS
    ]


@each_case("replay")
def test_query(case: Case) -> None:
    script = r'span:*:* { printf("%ld %ld %d\n", nsecs - duration, nsecs, failed); }'
    lines = run_on(case, "query", "-e", script, "-r").split("\n")
    assert [tuple(map(int, line.split())) for line in lines if line] == expected_pairs(case)


def test_spans_that_are_not_shown_still_close_those_that_are() -> None:
    [case] = [each for each in cases_for("format") if "overlap" in each.title]
    case.steps += [Step("enter", 1, "b2")]
    lines = run_on(case, "format", "--indent", "--only", "app.b").split("\n")
    assert [line.index(">") for line in lines if ">" in line] == [len(lines[-2]) - 1] * 2
