"""What a site costs the thread that passes it."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial

from figures import Table, ratios, take_turns
from harness import ROOT, Lab, run
from tracers import BPFTRACE, BUILT, CORES, QUERY, Lttng, Workload, lttng_daemon

# A process keeps a bias of a few percent for life, so the rounds are spread over several sets.
SETS = 7
ROUNDS = 15
HITS = 20000
COUNT_BY_KEY = "@[arg1] = count()"
PRINTF = r'printf("%ld %ld %s\n", arg0, arg1, str(arg2))'

FLOOR = "the floor"
COUNT = "`count=`"
KEYED = "`query`, `count()` by key"
PRINTING = "`query`, `printf` of two integers and a string"
HISTOGRAM = "`query`, `hist()`"
INTEGERS = "recording three integers"
STRING = "recording two integers and a string"
PEER_KEYED = "bpftrace, `count()` by key"
PEER_PRINTF = "bpftrace, `printf` of two integers and a string"


def instructions_when_off(lttng: Lttng, program: str) -> int:
    """What callgrind counts in a pass of a loop with a site, beyond a pass of an empty one."""
    passes = 1000000
    path = lttng.lab.private_copy(BUILT / program)

    def executed(loop: str) -> int:
        callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={lttng.home}/counted"]
        only_the_loop = f"--toggle-collect=run_{loop}"
        log = run(*lttng.prefix, *callgrind, only_the_loop, path, input=f"{loop} 1 {passes}\n")
        count = sum(map(int, re.findall(r"Collected : (\d+)", log.stderr)))
        assert count > passes
        return count

    return round((executed("integers") - executed("empty")) / passes)


def arm64_instructions_when_off(flags: list[str]) -> int:
    """Those before the return of a function that holds only a site. The rest is out of line."""
    source = '#include <tracenote.h>\nvoid f(long n) { TN_EVENT(a, b, "%ld %ld", n, n * 3); }'
    flags = [*flags, "--target=aarch64-linux-gnu", "-ffreestanding", "-O2", "-S", "-I", ROOT / "include"]
    assembly = run("clang", *flags, "-xc", "-", "-o", "-", input=source).stdout
    return re.findall(r"^\t([a-z][\w.]*)\s", assembly.partition("\nf:")[2], re.M).index("ret")


def site_off(lab: Lab) -> Iterator[Table]:
    table = Table("A site that is off")
    with lttng_daemon(lab) as lttng:
        ours, peer = Workload(lab), lttng.workload()
        jobs = {
            "a pass of an empty loop": partial(ours.fire, "empty", 10000000),
            "with our site": partial(ours.fire, "integers", 10000000),
            "with LTTng-UST's": partial(peer.fire, "integers", 10000000),
        }
        times = take_turns(SETS * ROUNDS, jobs)
        for name, samples in times.items():
            table.add(name, samples, " ns")
        relative = ratios(times["with our site"], times["with LTTng-UST's"])
        table.add("ours ÷ LTTng-UST's", relative, "×", ("at most", 1))
        most = 2 if os.uname().machine == "x86_64" else 3
        for name, program in (("", "workload"), (", with `TN_FAST`", "workload-fast")):
            table.add(f"instructions executed{name}", [instructions_when_off(lttng, program)], "", ("at most", most))
        executed = instructions_when_off(lttng, "workload-lttng")
        table.add("instructions executed, LTTng-UST", [executed])
    for name, flags in (("", []), (", with `TN_FAST`", ["-DTN_FAST"])):
        table.add(f"instructions compiled for arm64{name}", [arm64_instructions_when_off(flags)], "", ("at most", 3))
    yield table


def our_workloads(lab: Lab) -> dict[str, tuple[Workload, str]]:
    """Each with the loop that it is to run."""
    return {
        FLOOR: (Workload(lab).under_floor(), "integers"),
        COUNT: (Workload(lab).under_recorder("count=bench"), "integers"),
        KEYED: (Workload(lab).under_script(QUERY, "integers", COUNT_BY_KEY), "integers"),
        INTEGERS: (Workload(lab).under_recorder("maximal=bench"), "integers"),
        STRING: (Workload(lab).under_recorder("maximal=bench"), "string"),
    }


def time_sets(
    lab: Lab, time_set: Callable[[Lab], dict[str, list[float]]]
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {}
    for _ in range(SETS):
        for key, samples in time_set(lab).items():
            times.setdefault(key, []).extend(samples)
        lab.close()
    return times


def stop_recorders(workloads: dict[str, tuple[Workload, str]]) -> None:
    """A hit that is lost costs less than one that is recorded, so none may be."""
    for name in (COUNT, INTEGERS, STRING):
        assert workloads[name][0].recorder.status()["lost"] == 0
        workloads[name][0].recorder.interrupt()


def time_every_tracer(lab: Lab) -> dict[str, list[float]]:
    workloads = our_workloads(lab) | {
        PRINTING: (Workload(lab).under_script(QUERY, "string", PRINTF), "string"),
        PEER_KEYED: (Workload(lab).under_script(BPFTRACE, "integers", COUNT_BY_KEY), "integers"),
        PEER_PRINTF: (Workload(lab).under_script(BPFTRACE, "string", PRINTF), "string"),
    }
    times = take_turns(ROUNDS, {name: partial(each.fire, loop, HITS) for name, (each, loop) in workloads.items()})
    stop_recorders(workloads)
    return times


def hit_cost(lab: Lab) -> Iterator[Table]:
    times = time_sets(lab, time_every_tracer)
    table = Table("One hit")
    for name, samples in times.items():
        table.add(name, samples, " ns")
    yield table

    table = Table("One hit, compared")
    for above, below, target in (
        (COUNT, FLOOR, ("at most", 1.1)),
        (KEYED, FLOOR, ("at most", 1.2)),
        (INTEGERS, FLOOR, ("at most", 1.3)),
        (STRING, FLOOR, ("at most", 1.6)),
        (COUNT, PEER_KEYED, ("under", 1)),
        (KEYED, PEER_KEYED, ("under", 1)),
        (PRINTING, PEER_PRINTF, ("under", 1)),
        (STRING, PEER_PRINTF, ("under", 1)),
    ):
        table.add(f"{above} ÷ {below}", ratios(times[above], times[below]), "×", target)
    yield table


def time_both_nops(lab: Lab) -> dict[str, list[float]]:
    workloads = {"the 10-byte nop": Workload(lab).under_recorder("maximal=bench")}
    workloads["the trap"] = Workload(lab).under_recorder("maximal=bench", "--no-long-nop")
    return take_turns(ROUNDS, {name: partial(each.fire, "integers", HITS) for name, each in workloads.items()})


def trap_cost(lab: Lab) -> Iterator[Table]:
    times = time_sets(lab, time_both_nops)
    table = Table("Recording three integers through")
    for name, samples in times.items():
        table.add(name, samples, " ns")
    table.add("the trap ÷ the 10-byte nop", ratios(*reversed(times.values())), "×")
    yield table


def time_growth(lab: Lab) -> dict[str, list[float]]:
    workloads = our_workloads(lab)
    workloads[HISTOGRAM] = (Workload(lab).under_script(QUERY, "integers", "@ = hist(arg1)"), "integers")
    jobs = {
        (name, threads): partial(workload.fire, loop, HITS, threads)
        for name, (workload, loop) in workloads.items()
        for threads in (1, 2)
    }
    times = take_turns(ROUNDS, jobs)
    stop_recorders(workloads)
    return {name: ratios(times[name, 2], times[name, 1]) for name in workloads}


def two_threads(lab: Lab) -> Iterator[Table]:
    if CORES < 2:
        print("Two threads cannot be compared with one on a single core.\n")
        return
    growth = time_sets(lab, time_growth)
    floor = growth.pop(FLOOR)
    table = Table("A hit with two threads ÷ with one")
    table.add(FLOOR, floor, "×")
    for name, samples in growth.items():
        table.add(f"{name}, beyond that", ratios(samples, floor), "×", ("at most", 1.15))
    yield table
