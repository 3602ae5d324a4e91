"""The flight recorder: history, snaps, triggers and recovery."""

import json
import os
import random
import re
import signal
import time

import pytest

from harness import (
    IN_VM,
    PROGRAMS,
    assert_accounted_for,
    assert_one_line_error,
    assume_within,
    info,
    json_lines,
    private_memory,
    records,
    texts,
    tracenote,
    wait_until,
)


def open_spans(path):
    return [(span["thread"], span["name"], span["text"]) for span in info(path)["open_spans"]]


@pytest.mark.heavy
def test_a_busy_thread_pushes_out_only_its_own_records(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "buffers=16k,maximal=all,exception=net.timeout")
    puppet.ask("each on 1 hit db.2;threads 1 1 hit net.2;hit net.0 net.3 db.0;tick 20000")
    snap = tracer.snap()
    found = records(snap)
    assert [record["text"] for record in found[:3]] == ["sync 1", "read 2", "timeout 4"]
    ticks = [record["args"][1] for record in found[3:]]
    assert 500 < len(ticks) < 2000 and ticks == list(range(20000 - len(ticks), 20000))
    assert open_spans(snap) == [("puppet", "net.call", "open 3"), ("puppet", "db.query", "query 5")]
    summary = info(snap)
    assert_accounted_for(summary)
    assert summary["complete"] and summary["snap_reason"] == "asked for by the snap command"
    assert re.fullmatch(rf"Snap\.\d{{8}}\.\d{{6}}\.{puppet.pid}\.0001\.tn", snap.name)
    assert snap.stat().st_mode & 0o777 == 0o600
    assert records(tracer.snap("-o", "again.tn")) == found, "a snap leaves the history in place"


@pytest.mark.heavy
def test_a_span_whose_exit_cannot_be_seen_is_not_called_open(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "maximal={net,db}")
    puppet.ask("hit net.0 db.0")
    tracer.set("none=db.1")
    puppet.ask("hit db.1 db.0 db.1")
    assert open_spans(tracer.snap()) == [("puppet", "net.call", "open 1")]


@pytest.mark.heavy
def test_only_the_last_moments(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "maximal=net")
    pause = 8 if IN_VM else 1
    puppet.ask(f"each hit net.2;take-ms {1000 * pause}")
    with assume_within(1000 * pause):
        puppet.ask("hit net.3")
        snap = tracer.snap("--last", f"{pause}s")
    assert texts(snap) == ["timeout 2"]
    assert_accounted_for(info(snap))


@pytest.mark.heavy
def test_a_snap_that_cannot_be_written_spoils_nothing(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "maximal=net")
    puppet.ask("hit net.2")
    os.symlink("elsewhere", "link.tn")
    for path in ("absent/s.tn", "link.tn"):
        assert_one_line_error(tracer.command("snap", "-o", path, status=1), path)
    assert sorted(os.listdir()) == ["link.tn", "runtime"]
    assert texts(tracer.snap()) == ["read 1"]


@pytest.mark.parametrize(
    "verb, number",
    [
        pytest.param("attach", signal.SIGSEGV, marks=pytest.mark.heavy),
        ("attach", signal.SIGKILL),
        ("run", signal.SIGABRT),
    ],
)
def test_a_death_is_snapped_down_to_the_last_hit(lab, verb, number):
    options = ["-X", "maximal={db,load}"]
    puppet = lab.launch(*options, PROGRAMS / "puppet") if verb == "run" else lab.start()
    tracer = puppet if verb == "run" else lab.attach(puppet, *options)
    puppet.tell(f"each on 1 hit db.0;tick 5000;hit db.2;raise {number:d}")
    tracer.finish(128 + number if verb == "run" else 0)
    [snap] = lab.snaps()
    assert len(texts(snap)) == 5002 and texts(snap)[-1] == "sync 2"
    assert number.name in info(snap)["snap_reason"]
    assert open_spans(snap) == [("worker-1", "db.query", "query 1")]


@pytest.mark.heavy
@pytest.mark.parametrize("ending", ["exit 139", f"raise {signal.SIGTERM:d}"])
def test_an_ordinary_end_is_not_snapped(lab, ending):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "maximal=db")
    puppet.tell(ending)
    tracer.finish()
    assert lab.snaps() == []


@pytest.mark.heavy
def test_the_history_stays_if_the_snap_of_a_death_fails(lab):
    os.mkdir("snaps")
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "maximal=db", "--snap-dir", "snaps")
    os.rmdir("snaps")
    puppet.tell(f"each hit db.2;raise {signal.SIGSEGV:d}")
    assert "tracenote recover" in tracer.finish()[1]
    assert texts(tracer.command("recover").stdout.strip()) == ["sync 1"]


@pytest.mark.heavy
def test_a_storm_of_triggers_is_coalesced(lab):
    tracenote(
        "run",
        "-X",
        "maximal=load,buffers=16k,trigger=tpnid{load.tick,snap}",
        PROGRAMS / "puppet",
        "each tick 20000;exit 0",
    )
    reasons = [info(snap)["snap_reason"] for snap in lab.snaps()]
    assert 3 <= len(reasons) <= 10
    assert sum(1 + int((re.findall(r"(\d+) more", why) or [0])[0]) for why in reasons) == 20000


def test_triggers_count_exactly_across_threads(lab):
    puppet = lab.start()
    tracer = lab.attach(
        puppet,
        "-X",
        "count=load.tick,suspend,trigger={tpnid{load.tick,resume,999,1},"
        "tpnid{load.tick,suspend,1499,1},tpnid{load.tick,resumethis,7,9000}}",
    )
    puppet.ask("tick 2000")
    assert tracer.counts() == {"load.tick": 501}
    puppet.ask("flood 4 1000")
    assert [trigger["fired"] for trigger in tracer.status()["triggers"]] == [1, 1, 5993]


def slow_firings(tracer):
    return tracer.status()["triggers"][0]["fired"]


def test_a_slow_span_fires_once_as_it_ends(lab):
    puppet = lab.start()
    tracer = lab.attach(
        puppet,
        "-X",
        "maximal={net,db},trigger=slow{db.query,20ms,snap}," "trigger=slow{net.call,1h,snap}",
    )
    # Stopped, the tracer cannot find the span open, so it is the kernel that sees it end late.
    tracer.pause()
    puppet.ask("each hit net.0 db.0;take-ms 25;hit db.1 net.1 net.2")
    tracer.unpause()
    snap = wait_until(lab.snaps)[0]
    assert texts(snap) == ["open 1", "query 2", "rows 3"]
    assert re.search(
        r"slow\{db.query,20ms,snap\}: db.query took [0-9.]+m?s", info(snap)["snap_reason"]
    )
    assert [trigger["fired"] for trigger in tracer.status()["triggers"]] == [1, 0]


@pytest.mark.heavy
def test_a_span_that_hangs_fires_once_too(lab):
    puppet = lab.start()
    limit = 2000 if IN_VM else 300
    tracer = lab.attach(puppet, "-X", f"maximal={{net,db}},trigger=slow{{db.query,{limit}ms,snap}}")
    # Neither a quick span nor one that an outer exit closed is left to be found.
    with assume_within(limit):
        puppet.ask("hit db.0 db.1 net.0 db.0 net.1")
        puppet.ask("on 1 hit db.0 db.0 db.1")
    snap = wait_until(lab.snaps)[0]
    assert "still open" in info(snap)["snap_reason"]
    assert open_spans(snap) == [("worker-1", "db.query", "query 6")]
    puppet.ask("on 1 hit db.1")
    assert slow_firings(tracer) == 1


@pytest.mark.heavy
def test_a_hanging_span_can_suspend_its_thread(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "maximal=net,trigger=slow{db.query,1ms,suspendthis}")
    puppet.ask("on 1 hit db.0")
    wait_until(lambda: slow_firings(tracer))
    puppet.ask("each on 1 hit net.2;hit net.3")
    assert texts(tracer.snap()) == ["timeout 3"]


@pytest.mark.heavy
@pytest.mark.parametrize("action, number", [("abort", signal.SIGABRT), ("segv", signal.SIGSEGV)])
def test_unsafe_actions(lab, action, number):
    command = [
        "-X",
        f"maximal=net,trigger=tpnid{{net.2,{action},1}}",
        PROGRAMS / "puppet",
        "hit net.2 net.2 net.2",
    ]
    assert "--unsafe" in tracenote("run", *command, status=2).stderr
    tracenote("run", "--unsafe", *command, status=128 + number)
    assert [texts(snap) for snap in lab.snaps()] == [["read 1", "read 2"]]


def test_a_killed_tracers_history_is_recovered_and_never_overwritten(lab):
    puppet = lab.start()
    for hit in ("net.2", "net.3"):
        tracer = lab.attach(puppet, "-X", "maximal=net", name="shop")
        puppet.ask(f"on 1 hit {hit}")
        if hit == "net.2":
            assert_one_line_error(tracer.command("recover", status=1), "snap")
        tracer.status()
        tracer.kill()
    assert any("recover" in line for line in tracer.warnings)
    assert_one_line_error(tracer.command("snap", status=1), "recover")
    assert [s["state"] for s in json_lines(tracenote("status", "--json").stdout)] == ["dead"] * 2
    assert_one_line_error(tracer.command("recover", "-o", "absent/r.tn", status=1), "absent")
    tracer.command("recover", "-o", "first.tn")
    second = tracenote("recover", "-p", puppet.pid).stdout.strip()
    assert [(r["thread"], r["text"]) for r in records("first.tn", second)] == [
        ("worker-1", "read 1"),
        ("worker-1", "timeout 2"),
    ]
    assert not info(second)["complete"] and "incomplete" in tracenote("format", second).stderr
    assert list((lab.folder / "runtime").iterdir()) == []


@pytest.mark.heavy
def test_killing_the_tracer_at_any_moment_harms_nothing(lab):
    chance = random.Random(8)
    puppet = lab.start()
    puppet.ask("spin 1")
    for attempt in range(2 if IN_VM else 12):
        tracer = lab.tracer("attach", "-p", puppet.pid, "-X", "maximal=load.tick,buffers=64k")
        if attempt % 2:
            tracer.wait_for_message("attached:")
            wait_until(lambda: tracer.status()["threads"])
        time.sleep(chance.random() / 8)  # the seeded moment; nothing is being waited for
        tracer.kill()
        wait_until(lambda: puppet.ask("enabled") == "0")
        if attempt % 2:
            found = records(tracer.command("recover").stdout.strip())
            ticks = [record["args"] for record in found if record["type"] != "lost"]
            assert (
                ticks == sorted(ticks) and all(triple == 3 * i for _, i, triple in ticks) and ticks
            )
    assert int(puppet.ask("stop")) > 0


@pytest.mark.heavy
@pytest.mark.unsanitized
@pytest.mark.kernel_way  # the tracer's copy of a lane grows to twice its rings
def test_memory_is_flat_over_hits_and_threads(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "maximal=all", small=False)
    million, threads = (50000, 1000) if IN_VM else (1000000, 10000)
    puppet.ask(f"each flood 2 {million // 2};threads 100 4 hit net.0 net.1")
    tracer.status()
    before = private_memory(tracer.pid)
    puppet.ask(f"each flood 2 {9 * million // 2};threads {threads} 4 hit net.0 net.1")
    status = tracer.status()
    assert private_memory(tracer.pid) - before < 1024
    assert sum(status["destinations"]["history"].values()) == 10 * million + 2 * (100 + threads)
    assert status["threads"] == []


@pytest.mark.heavy
def test_spans_are_timed_past_unclosed_entries_and_stray_exits(lab):
    puppet = lab.start()
    limit = 2000 if IN_VM else 200
    tracer = lab.attach(puppet, "-X", f"count={{net,db}},trigger=slow{{db.query,{limit}ms,resume}}")
    unclosed = " net.0" * 20
    with assume_within(limit):
        puppet.ask(f"hit db.0{unclosed} db.1")
    puppet.ask(f"take-ms {limit + 100}")
    assert slow_firings(tracer) == 0
    with assume_within(limit):
        puppet.ask(f"hit{unclosed} db.0 db.1")
    puppet.ask(f"each on 1 hit db.0 net.1;hit db.0;take-ms {limit + 1}")
    puppet.ask("each hit db.1;on 1 hit db.1")
    assert slow_firings(tracer) == 2


@pytest.mark.heavy
def test_the_default_selection_keeps_history_for_a_snap_trigger(lab):
    tracenote("run", "-X", "trigger=tpnid{net.3,snap}", PROGRAMS / "puppet", "hit net.2 net.3")
    assert [texts(snap) for snap in lab.snaps()] == [["read 1", "timeout 2"]]


@pytest.mark.heavy
def test_a_snap_names_a_process_that_has_ended(lab):
    tracer = lab.launch("--follow", "-X", "maximal=net", lab.private_copy())
    child = tracer.ask(f"fork exec {lab.private_copy(name='resize')} hit")
    other = int(tracer.ask("fork hit net.2"))
    wait_until(lambda: len(tracer.status()["processes"]) == 1)
    named = {each["pid"] for each in info(tracer.snap())["processes"]}
    assert other in named and int(child) not in named


@pytest.mark.heavy
def test_a_threads_first_exception_cuts_no_span(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "maximal=net,exception=net.timeout")
    puppet.ask("hit net.0 net.3 net.1")
    [call] = json.loads(tracenote("report", "--json", tracer.snap()).stdout)
    assert (call["count"], call["cut"]) == (1, 0)


@pytest.mark.heavy
def test_the_slowest_span_is_the_open_one_though_its_entry_was_overwritten(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "buffers=8k,maximal={db,load,net}")
    puppet.ask("each hit db.0;tick 2000;hit net.0 net.1 net.0")
    snap = tracer.snap()
    slowest = json.loads(tracenote("report", "--slowest", 9, "--json", snap, snap).stdout)
    assert (slowest[0]["text"], slowest[0]["open"]) == ("query 1", True)
    assert sorted((each["text"], each["open"]) for each in slowest[1:]) == [("open 2", False), ("open 4", True)]
    assert "still open" in tracenote("report", "--slowest", 9, "--only", "net", snap).stderr
