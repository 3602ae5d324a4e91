"""What a hit costs with TN_FAST, and what its recorder does."""

import os
import re
import signal
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from figures import Table, ratios, take_turns
from harness import ROOT, Lab, assert_accounted_for, info, process_state, run, wait_until
from hits import ROUNDS, time_sets
from recording import FLOOD_SECONDS, cpu_each_second
from tracers import CORES, Workload, cpu_seconds, lttng_daemon, memory_mib

HITS = 100000
PACED_RATE = 10000000
SITES = 200

COUNTER = "reading the CPU's counter"
INTEGERS, STRING = "three integers", "two integers and a string"
LOOPS = {INTEGERS: "integers", STRING: "string"}
TWO_THREADS = "three integers, on two threads"
PEER_MODES = {"to memory": True, "to a file": False}


def fast_workload(lab: Lab, options: str = "maximal=bench", *flags: str) -> Workload:
    """Each of its rings has been round once, as the first use of a page is a fault."""
    workload = Workload(lab, "workload-fast").under_recorder(options, *flags)
    assert set(workload.recorder.status()["ways"].values()) == {"lane"}
    workload.fire("paced", 1000000, CORES)
    return workload


def time_lane_and_peer(lab: Lab) -> dict[str, list[float]]:
    ours = fast_workload(lab)
    jobs = {COUNTER: partial(ours.fire, "counter", HITS)}
    jobs |= {name: partial(ours.fire, loop, HITS) for name, loop in LOOPS.items()}
    jobs[TWO_THREADS] = partial(ours.fire, "integers", HITS, min(CORES, 2))
    with lttng_daemon(lab) as lttng:
        for mode, to_memory in PEER_MODES.items():
            peer = lttng.workload()
            lttng.record(peer, to_memory)
            peer.wait_until_traced("integers").fire("integers", 1000000)
            jobs |= {f"LTTng-UST {mode}, {name}": partial(peer.fire, loop, HITS) for name, loop in LOOPS.items()}
        times = take_turns(ROUNDS, jobs)
    ours.recorder.interrupt()
    return times


def lane_cost(lab: Lab) -> Iterator[Table]:
    times = time_sets(lab, time_lane_and_peer)
    table = Table("One hit in the process")
    for name, samples in times.items():
        table.add(name, samples, " ns")
    yield table

    table = Table("One hit in the lane, compared")
    for name, most in ((INTEGERS, 0.2), (STRING, 0.25)):
        peer = min((times[f"LTTng-UST {mode}, {name}"] for mode in PEER_MODES), key=sum)
        table.add(f"{name} ÷ LTTng-UST's faster way", ratios(times[name], peer), "×", ("at most", most))
    table.add(f"{INTEGERS} ÷ {COUNTER}", ratios(times[INTEGERS], times[COUNTER]), "×", ("at most", 1.5))
    table.add("two threads ÷ one", ratios(times[TWO_THREADS], times[INTEGERS]), "×", ("at most", 1.1))
    yield table


def flood_history(lab: Lab, table: Table) -> None:
    workload = fast_workload(lab)
    recorder = workload.recorder
    workload.fire_for_ever("integers", CORES)
    cpu_each_second([recorder.pid], 2)
    memory = memory_mib(recorder.pid)
    [used] = cpu_each_second([recorder.pid], FLOOD_SECONDS)
    growth = memory_mib(recorder.pid) - memory
    workload.process.signal(signal.SIGSTOP)
    wait_until(lambda: all(process_state(int(tid)) == "T" for tid in os.listdir(f"/proc/{workload.pid}/task")))
    summary = info(recorder.snap())
    assert_accounted_for(summary)
    hits = sum(summary["counts"].values())
    # A thread that was stopped between writing a record and counting it has one hit yet to count.
    table.add("flat out: hits", [hits / 1e6], " million")
    table.add("flat out: hits not accounted for", [max(sum(recorder.counts().values()) - hits, 0)], "", ("at most", 0))
    table.add("flat out: the tracer's share of a core", [100 * sum(used) / len(used)], "%", ("under", 5))
    table.add("flat out: its resident memory", [memory], " MiB")
    table.add("flat out: the growth of that", [growth], " MiB")
    lab.close()


def stream_to_file(lab: Lab, table: Table) -> None:
    workload = fast_workload(lab, "maximal=bench,output=paced.tn", "--ring-size", "128m")
    recorder = workload.recorder
    lost, used, start = recorder.status()["lost"], cpu_seconds(recorder.pid), time.monotonic()
    workload.fire("paced", PACED_RATE * FLOOD_SECONDS)
    seconds = time.monotonic() - start
    table.add("to a file: records a second", [PACED_RATE * FLOOD_SECONDS / seconds / 1e6], " million")
    table.add("to a file: lost", [recorder.status()["lost"] - lost], "", ("at most", 0))
    table.add("to a file: the tracer's share of a core", [100 * (cpu_seconds(recorder.pid) - used) / seconds], "%")
    recorder.interrupt()
    assert_accounted_for(info("paced.tn"))


def lane_flood(lab: Lab) -> Iterator[Table]:
    table = Table("The lane under load")
    flood_history(lab, table)
    stream_to_file(lab, table)
    yield table


def loaded_bytes(flags: list[str], site_count: int) -> dict[str, int]:
    """Of an object file with that many sites, each in a function of its own."""
    site = 'void f{0}(long a, long b) {{ TN_EVENT(shop, order{0}, "%ld %ld %ld", a, b, a + b); }}\n'
    Path("sites.c").write_text("#include <tracenote.h>\n" + "".join(map(site.format, range(site_count))))
    run("gcc", "-O2", *flags, "-I", ROOT / "include", "-c", "sites.c")
    sizes = {"code": 0, "data": 0}
    for size, kinds in re.findall(r"^ *\d+ \S+ +(\w+) .*\n +(.*ALLOC.*)", run("objdump", "-h", "sites.o").stdout, re.M):
        sizes["code" if "CODE" in kinds else "data"] += int(size, 16)
    return sizes


def site_size(lab: Lab) -> Iterator[Table]:
    table = Table("What a site with three integers adds")
    for name, flags in (("without", []), ("with", ["-DTN_FAST"])):
        one, more = (loaded_bytes(flags, count) for count in (1, 1 + SITES))
        none, more_none = (loaded_bytes(["-DTN_DISABLE"], count) for count in (1, 1 + SITES))
        for kind in one:
            added = more[kind] - one[kind] - (more_none[kind] - none[kind])
            table.add(f"{kind}, {name} `TN_FAST`", [round(added / SITES)], " bytes")
    yield table
