"""The kinds of time in reports, profiles and queries, on real recordings."""

import json

import pytest

from harness import tracenote
from incidents import kernel_records, plant, profiled, requests, start, wait_until_in_futex
from marks import report

heavy = pytest.mark.heavy
KINDS = ("running", "runnable", "blocked")


def record(lab, name, *lines, flags=("--why",)):
    program, tracer = start(lab, *flags)
    for line in lines:
        plant(program, line)
    return tracer.snap("-o", name)


def test_the_tree_and_a_query_split_time_as_why_does(lab):
    trace = record(lab, "t.tn", "lock 30; cpu 20", "sleep 10")
    totals = {kind: sum(each[f"{kind}_ns"] for each in requests(trace).values()) for kind in KINDS}
    [node] = [each for each in report(trace, "--time") if each["name"] == "lab.request"]
    assert {kind: node[f"{kind}_ns"] for kind in KINDS} == totals and node["unknown_ns"] == 0
    assert f"{totals['blocked'] / 1000:.1f}" in tracenote("report", "--time", trace).stdout
    script = "span:lab:request { @running = sum(running); @runnable = sum(runnable); @blocked = sum(blocked); }"
    result = tracenote("query", "-r", trace, "-e", script)
    assert all(f"@{kind}: {total}\n" in result.stdout for kind, total in totals.items()) and not result.stderr


@heavy
def test_without_waits_they_say_so(lab):
    trace = record(lab, "t.tn", "sleep 10", flags=())
    [node] = report(trace, "--time")
    assert node["unknown_ns"] == node["value_ns"] and "--why" in tracenote("report", "--time", trace).stderr
    script = "span:lab:request { @ = sum(blocked); }"
    assert "record it with --why" in tracenote("query", "-r", trace, "-e", script, status=1).stderr
    live = tracenote("query", "-p", lab.start("incidents").pid, "-e", script, status=None)
    assert live.returncode and "only a trace has `blocked`" in live.stderr
    result = tracenote("export", "--to", "folded", "--profile", "cpu", "-o", "-", trace)
    assert not result.stdout and "there are no samples" in result.stderr


@heavy
def test_profiles_have_every_sample_and_wait(lab):
    trace = record(lab, "t.tn", "lock 30; cpu 100")

    def folded(profile, *flags):
        lines = tracenote("export", "--to", "folded", "--profile", profile, "-o", "-", trace, *flags).stdout
        return {line.rpartition(" ")[0]: int(line.split()[-1]) for line in lines.splitlines()}

    for profile, kind in (("cpu", "sample"), ("wait", "wait")):
        assert sum(folded(profile).values()) == sum(each["duration_ns"] for each in profiled(trace, kind))
    assert any(";main;serve;price" in stack for stack in folded("cpu"))
    [lock] = [stack for stack in folded("wait") if stack.endswith(";[lock]")]
    assert lock.startswith("_start;") and ";main;serve;reserve;" in lock
    assert lock not in folded("wait", "--only", "lab.reindex") != {}


@heavy
def test_a_wait_that_is_still_going_on_is_in_the_profile_once(lab):
    def waited(*traces):
        lines = tracenote("export", "--to", "folded", "--profile", "wait", "-o", "-", *traces).stdout.splitlines()
        return sum(int(line.split()[-1]) for line in lines if ";reserve;" in line)

    program, tracer = start(lab, "--why")
    program.tell("hang 600000")
    wait_until_in_futex(program.pid, 1)
    first, second = tracer.snap("-o", "1.tn"), tracer.snap("-o", "2.tn")
    [state] = [each for each in kernel_records(second, "state") if each["kind"] == "lock"]
    assert 0 < waited(first) < waited(second) == waited(first, second) == state["duration_ns"]


def test_a_diff_names_the_kind_of_time(lab):
    before, after = (record(lab, f"{length}.tn", *[f"sleep {length}"] * 30) for length in (1, 40))
    [change] = json.loads(tracenote("report", "--diff", "--json", before, after).stdout)
    assert (change["name"], change["verdict"], change["kind"]) == ("lab.request", "slower", "blocked")
    assert "[less blocked time]" in tracenote("report", "--diff", after, before).stdout
