"""Waits and samples as record sources: where they go, when they stop, and that none goes missing."""

import json
import os

import pytest

from harness import (
    IN_VM,
    TRACENOTE,
    Process,
    assert_accounted_for,
    assert_one_line_error,
    assume,
    info,
    light_form,
    open_files,
    records,
    texts,
    tracenote,
    wait_until,
)
from incidents import first_blocking, kernel_records, plant, requests, start


def sleeps(trace):
    return sum(each["count"] for each in kernel_records(trace, "wait") if each["kind"] == "sleep")


def links(tracer):
    """The kernel hooks and perf events that it has."""
    return sum("link" in name or "perf_event" in name for name in open_files(tracer.pid).values())


def test_they_can_be_set_and_unset_at_run_time(lab):
    program, tracer = start(lab)
    plant(program, "sleep 20")
    before = links(tracer)
    tracer.set("waits,samples=200")
    plant(program, "sleep 21; cpu 50")
    tracer.set("waits=off")
    plant(program, "sleep 22; cpu 50")
    tracer.set("samples=off")
    assert links(tracer) == before
    plant(program, "sleep 23")
    tracer.set("waits=10ms")
    *_, short = plant(program, "sleep 24; sleep 3")
    assume(short.elapsed < 10e6)
    found = requests(snap := tracer.snap())
    known = {line for line, subject in found.items() if not subject["unknown_ns"]}
    assert known == {"sleep 21; cpu 50", "sleep 24; sleep 3"} and sleeps(snap) == 2
    assert all(found[line]["unknown_ns"] == found[line]["duration_ns"] for line in found.keys() - known)
    assert found["sleep 22; cpu 50"]["causes"][0]["count"] > 0 == found["sleep 23"]["causes"][0]["count"]


@pytest.mark.heavy
def test_time_before_waits_were_set_is_unknown(lab):
    program, tracer = start(lab)
    program.tell("hang")
    wait_until(lambda: "hang" in requests(tracer.snap()))
    tracer.set("waits")
    subject = requests(tracer.snap())["hang"]
    assert subject["unknown_ns"] > 0 and subject["blocked_ns"] > 0
    assert first_blocking([each for each in subject["causes"] if each["kind"] != "unknown"])["kind"] == "lock"


@pytest.mark.parametrize("way", light_form(["trigger", "all", "thread"]))
def test_they_obey_suspension(lab, way):
    program, tracer = start(lab, "-X", "waits,samples=1000")
    who = ["--tid", program.pid] if way == "thread" else []
    if way == "trigger":
        tracer.set("trigger=tpnid{lab.note,suspendthis,0,1}")
        plant(program, "notes 1")
    else:
        tracer.command("suspend", *who)
    before = tracer.status()["kernel_records"]
    plant(program, "sleep 20; cpu 30")
    assert tracer.status()["kernel_records"] == before
    tracer.command("resume", *(["--tid", program.pid] if way != "all" else []))
    plant(program, "sleep 20; cpu 30")
    assert sleeps(snap := tracer.snap()) == 1 and kernel_records(snap, "sample")


@pytest.mark.heavy
def test_why_says_that_a_suspension_cut_a_span(lab):
    program, tracer = start(lab, "--why")
    plant(program, "sleep 1")
    tracer.set("trigger=tpnid{lab.note,suspendthis,0,1}")
    plant(program, "sleep 50; notes 1")
    tracer.command("resume", "--tid", program.pid)
    plant(program, "sleep 2")
    result = tracenote("why", tracer.snap())
    assert "sleep 50" not in result.stdout and "cut spans, which are not explained: 1" in result.stderr


@pytest.mark.heavy
def test_each_wait_is_recorded_lost_or_overwritten(lab):
    program, tracer = start(lab, "-o", "t.tn", "-X", "waits=100us", "--ring-size", "64k", "--history-max", "128k")
    tracer.pause()
    plant(program, "doze 3000")
    tracer.unpause()
    tracer.command("suspend")
    totals = tracer.status()["kernel_records"]
    summary = info(snap := tracer.snap())
    tracer.interrupt()
    assert totals["history"] == totals["output"] == summary["kernel_records"] == info("t.tn")["kernel_records"]
    waits = totals["output"]["waits"]
    assert waits["lost"] == sum(each["count"] for each in kernel_records("t.tn", "kernel_lost")) > 1000
    assert waits["records"] == len(kernel_records("t.tn", "wait")) and sleeps("t.tn") + waits["lost"] >= 2900
    # The hits' accounts know nothing of this, and the span is whole.
    assert (summary["lost"], summary["records"], len(records(snap))) == (0, 2, 2)
    result = tracenote("why", "--json", snap)
    assert "unknown" in [cause["kind"] for cause in json.loads(result.stdout)[0]["causes"]]
    assert f"lost waits: {waits['lost']}" in result.stderr


@pytest.mark.heavy
@pytest.mark.unsanitized
def test_a_flood_pushes_no_span_out_of_the_history(lab):
    program, tracer = start(lab, "-X", "waits=1us", "--history-max", "128k")
    assume(plant(program, "sleep 5")[0].blocked > 4.5e6)
    while sleeps(tracer.snap("-o", "t.tn")):
        plant(program, "chatter 5000")
    tracer.command("suspend")
    totals, summary = tracer.status()["kernel_records"]["history"], info(snap := tracer.snap())
    assert summary["kernel_records"] == totals and summary["overwritten"] == 0
    assert totals["waits"]["overwritten"] > 0
    assert_accounted_for(summary)
    old = requests(snap)["sleep 5"]
    assert old["blocked_ns"] > 4e6 and first_blocking(old["causes"])["kind"] == "unknown"


@pytest.mark.heavy
def test_files_that_rotate_keep_the_accounts(lab):
    program, tracer = start(lab, "-X", "waits=100us,output={t#.tn,16k,30}")
    plant(program, "doze 2000")
    tracer.interrupt()
    totals = [info(path)["kernel_records"]["waits"] for path in sorted(lab.folder.glob("t?.tn"))]
    assert len(totals) > 1 and not totals[-1]["lost"]
    assert totals[-1]["overwritten"] == sum(each["records"] for each in totals[:-1])
    # A sleep does not block if its timer has already run out.
    assert 1900 < sum(map(sleeps, lab.folder.glob("t?.tn"))) <= 2000


def test_they_come_through_recover(lab):
    program, tracer = start(lab, "--why")
    plant(program, f"lock 50; cpu {300 if IN_VM else 100}")
    tracer.status()
    tracer.kill()
    tracer.command("recover", "-o", "t.tn")
    [subject] = requests("t.tn").values()
    assert first_blocking(subject["causes"])["by"]["thread"] == "rebuild"
    assert kernel_records("t.tn", "sample")[0]["stack"] and not os.listdir("runtime")
    assert plant(program, "sleep 1")


@pytest.mark.heavy
def test_they_are_shown_only_when_asked_for(lab):
    program, tracer = start(lab, "--why", "-X", "external=lab,print=lab")
    plain, full = (
        lab.keep(Process(TRACENOTE, "tail", "--name", tracer.name, "--json", *flags)) for flags in ([], ["--kernel"])
    )
    wait_until(lambda: tracer.status()["listeners"] == 2)
    plant(program, "sleep 20; cpu 100")
    snap = tracer.snap()
    printed, _ = tracer.interrupt()
    kinds = [{json.loads(line)["type"] for line in tail.finish()[0].splitlines()} for tail in (plain, full)]
    assert kinds == [{"entry", "exit"}, {"entry", "exit", "wait", "sample"}] and printed.count("\n") == 2
    assert texts(snap) == ["sleep 20; cpu 100", "done"] and info(snap)["records"] == 2
    assert "[wait] incidents" in tracenote("format", "--kernel", snap).stdout
    assert "[wait]" not in tracenote("format", "--kernel", "--threads", "nobody", snap).stdout
    assert "@: 2" in tracenote("query", "-r", snap, "-e", "usdt:lab:* { @ = count(); }").stdout


@pytest.mark.heavy
def test_a_program_cannot_turn_them_on(lab):
    app = lab.start("app")
    tracer = lab.attach(app, "-X", "maximal=net")
    answers = {app.ask(f"set {option}") for option in ("waits", "samples", "waits=5ms", "maximal=db,samples=9")}
    assert answers == {app.ask("set callers")} != {app.ask("set waits=off")}
    assert "samples" not in tracer.status()["options"]
    for option in ("waits=0", "waits=soon", "samples=0", "samples=1001"):
        assert "=off" in tracer.set(option, status=2).stderr
    assert_one_line_error(tracenote("why", "--name", "nobody", status=1), "nobody")
