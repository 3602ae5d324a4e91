"""The process is safe, and nothing is lost silently, whatever happens to either side."""

import os
import random
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import (
    BUILD,
    IN_VM,
    ROOT,
    assert_accounted_for,
    assert_ticks_are_whole,
    info,
    light_form,
    records,
    run,
    texts,
    wait_until,
)
from lanes import LANES, PLUGIN, both_ways, lane_descriptor, with_bpf, words_written


@both_ways
@pytest.mark.parametrize("seed", light_form(range(4)))
def test_sites_go_off_when_the_tracer_is_killed(bench, seed):
    program = bench.start()
    tracer = bench.attach(program, "maximal=load", "--ring-size", "256k", "--history-max", "128k")
    program.ask("spin 2")
    moment = random.Random(seed).randrange(100000)
    wait_until(lambda: words_written(program.pid) > moment and tracer.status()["history_bytes"] > 4096)
    tracer.kill()
    wait_until(lambda: program.ask("enabled") == "0")
    assert int(program.ask("stop")) > 0
    written = words_written(program.pid)
    program.ask("tick 10")
    assert words_written(program.pid) == written
    tracer.command("recover", "-o", "t.tn")
    assert_ticks_are_whole(records("t.tn"))
    again = bench.attach(program, "maximal=load.tick")
    program.ask("tick 7")
    assert again.counts() == {"load.tick": 7} and len(texts(again.snap())) == 7


@pytest.mark.heavy
@pytest.mark.unsanitized
@both_ways
@pytest.mark.parametrize("seed", range(4))
def test_a_process_that_is_killed_leaves_exact_accounts_and_a_snap(bench, lab, seed):
    tracer = bench.launch("maximal=load.tick", "--ring-size", "256k", bench.path)
    pid = int(tracer.greeting)
    wait_until(lambda: tracer.status()["ways"] == {"load.tick": "lane"})
    tracer.ask("spin 3")
    moment = random.Random(seed).randrange(10000000)
    wait_until(lambda: words_written(pid) > moment)
    os.kill(pid, signal.SIGKILL)
    _, errors = tracer.finish(128 + signal.SIGKILL)
    [snap] = lab.snaps()
    summary = info(snap)
    assert_accounted_for(summary)
    assert f"{summary['counts']['load.tick']} hits, 0 lost" in errors and "SIGKILL" in summary["snap_reason"]
    assert_ticks_are_whole(records(snap))


@both_ways
def test_hits_in_signal_handlers_that_interrupt_hits(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal=load", "-o", "t.tn", "--ring-size", "16m")
    tracer.pause()
    ticks = int(program.ask("storm 20" if IN_VM else "storm 100"))
    signals = int(program.ask("signals"))
    tracer.unpause()
    tracer.interrupt()
    assert_ticks_are_whole(found := records("t.tn"))
    assert Counter(each["name"] for each in found) == {"tick": ticks, "interrupt": signals}
    assert [each["args"] for each in found if each["name"] != "tick"] == [["from a handler", i] for i in range(signals)]


@pytest.mark.heavy
@pytest.mark.unsanitized
@both_ways
def test_eight_thousand_threads(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal=load", "-o", "t.tn", "--ring-size", "8m")
    assert program.ask("crowd 8000 10") == "80000"
    wait_until(lambda: not tracer.status()["threads"])
    tracer.interrupt()
    assert_ticks_are_whole(found := records("t.tn"))
    assert Counter(Counter(each["tid"] for each in found).values()) == {10: 8000}


@both_ways
@pytest.mark.parametrize("when", light_form(["before", "after"]))
def test_a_process_that_may_make_no_system_call_is_recorded(bench, when):
    program = bench.start()
    assert when == "after" or program.ask("sandbox") == "0"
    tracer = bench.attach(program, "maximal={net,text}")
    assert when == "before" or program.ask("sandbox") == "0"
    program.ask("each hit net.2 net.2;say 6869")
    assert texts(tracer.snap()) == ["read 1", "read 2", "hi"] and words_written(program.pid)
    tracer.kill()
    program.ask("hit net.2")
    program.finish()


@both_ways
def test_a_program_that_starts_under_a_filter_has_a_lane_too(bench):
    program = bench.start()
    program.ask(f"each forbid-memfd;exec {bench.path}")
    assert "/dev/shm/" in os.readlink(lane_descriptor(program.pid))
    tracer = bench.attach(program, "maximal=net.read")
    assert program.ask("each hit net.2 net.2;ask-child tick 4") == "4"
    assert texts(tracer.snap()) == ["read 1", "read 2"] and words_written(program.pid)


@pytest.mark.heavy
@with_bpf
def test_strict_seccomp_keeps_hits_in_the_kernel(bench):
    program = bench.start()
    program.ask("strict")
    tracer = bench.attach(program, "maximal=net.read")
    program.ask("hit net.2 net.2")
    assert texts(tracer.snap()) == ["read 1", "read 2"] and tracer.status()["ways"] == {"net.read": "kernel"}


@pytest.mark.heavy
@both_ways
def test_setting_while_a_library_comes_and_goes_harms_nothing(bench, lab):
    plugin = lab.private_copy(PLUGIN)
    program = bench.start()
    tracer = bench.attach(program, "count=plugin")
    for _ in range(10):
        program.tell("each " + ";".join([f"dlopen {plugin};plugin 1;dlclose"] * 100))
        tracer.set("none")
        tracer.set("count=plugin")
        assert program.line() == "0"
    program.ask(f"dlopen {plugin}")
    wait_until(lambda: program.ask("plugin 0") == "1")
    assert bench.has_bpf or wait_until(lambda: tracer.status()["gaps"])
    tracer.interrupt()
    program.finish()


@pytest.mark.heavy
@both_ways
@pytest.mark.parametrize("seed", range(3))
def test_a_lane_full_of_rubbish_stops_no_tracer(bench, seed):
    """The test writes what the process could. The process is stopped, as it does trust its lane."""
    chance = random.Random(seed)
    program = bench.start()
    tracer = bench.attach(program, "maximal=all", "-o", "t.tn", "--ring-size", "256k")
    program.ask("each tick 3000;twelve 9 9 9;say 6869")
    program.signal(signal.SIGSTOP)
    with open(lane_descriptor(program.pid), "r+b", buffering=0) as lane:
        size = os.fstat(lane.fileno()).st_size
        for round_number in range(20):
            position = chance.randrange(1 << 15)
            head = (position | position << 48).to_bytes(8, "little")
            os.pwrite(lane.fileno(), head, 65536 + 128 * (round_number % 2))
            for _ in range(200):
                where = chance.choice([chance.randrange(8, 2048), chance.randrange(66000, size)])
                os.pwrite(lane.fileno(), chance.randbytes(chance.choice([1, 2, 8])), where)
            tracer.status()
            tracer.set("maxstringlength=9", status=None)
        lane.truncate(chance.choice([0, 70000]))
        tracer.snap()
    tracer.interrupt()
    assert {each["pid"] for each in records("t.tn")} <= {program.pid, 0, None}


@pytest.mark.heavy
@both_ways
def test_times_agree_with_the_clock(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal=net.read", "-o", "t.tn")
    windows = []
    for _ in range(20):
        before = time.time_ns()
        program.ask("each take-ms 3;hit net.2")
        windows.append((before + 3000000, time.time_ns()))
    tracer.interrupt()
    times = [int(each["time_ns"]) for each in records("t.tn")]
    assert all(start <= moment <= end for moment, (start, end) in zip(times, windows, strict=True))


@pytest.mark.heavy
def test_a_child_makes_no_lane_under_a_filter_that_the_program_added(lab):
    program = lab.start(LANES)
    assert program.ask("each forbid-getpid;ask-child tick 4") == "4"


@pytest.mark.heavy
@pytest.mark.unsanitized
def test_two_threads_reach_each_site_for_the_first_time_together():
    """The stack is full of what is no pointer, so a hit that mistakes it for a string crashes."""
    sites = "".join(f'meet({n}, is_late); TN_EVENT(race, site{n}, "%d", 1);\n' for n in range(1, 300))
    Path("race.c").write_text(
        """#include <pthread.h>
        #include <sched.h>
        #include <tracenote.h>
        static _Atomic int arrivals;
        __attribute__((noinline)) static void meet(int round, void *is_late) {
            arrivals++;
            for (int spins = 0; arrivals < 2 * round; spins++) if (spins > 100000) sched_yield();
            for (volatile int wait = is_late ? round % 64 : 0; wait; wait--);
        }
        static void *hit_all(void *is_late) {
            volatile long rubbish[64];
            for (int i = 0; i < 64; i++) rubbish[i] = 8;
        """
        + sites
        + """return 0; }
        int main(void) {
            pthread_t other;
            pthread_create(&other, 0, hit_all, &other);
            hit_all(0);
            return pthread_join(other, 0);
        }"""
    )
    run("gcc", "-O2", "-DTN_FAST", "-I", ROOT / "include", "race.c", BUILD / "libtracenote.a")
    for _ in range(5):
        run("env", "TRACENOTE_OPTIONS=maximal=all", "./a.out")
