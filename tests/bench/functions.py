"""What a traced call of a function costs its thread, and what a caller or a stack adds to a hit."""

import os
import subprocess
from collections.abc import Iterator
from functools import partial

from figures import Table, ratios, take_turns
from harness import TIMEOUT, Lab, Process
from hits import ROUNDS, time_sets
from tracers import BPFTRACE, BUILT, QUERY, Workload

CALLS = 5000
FLOOR = "two empty probes"
PLAIN = "`methods=price`"
ARGUMENTS = "`methods=price()`, an integer and a string"
PEER_PRINTF = "bpftrace, `printf` at the entry and the return"
UFTRACE = "uftrace, built for it"


def under_script(lab: Lab, command: list[str], script: str) -> Workload:
    workload = Workload(lab)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    lab.keep(Process(*command, "-p", workload.pid, "-e", script.replace("PATH", str(workload.path)), **quiet))
    return workload.wait_until_traced("calls")


def under_recorder(lab: Lab, options: str, loop: str = "calls") -> Workload:
    workload = Workload(lab)
    workload.recorder = lab.attach(workload.pid, "-X", options, small=False)
    return workload.wait_until_traced(loop)


def time_calls(lab: Lab) -> dict[str, list[float]]:
    """uftrace patches the function and records in the process, so it cannot attach to one that runs."""
    uftrace = ("uftrace", "record", f"--libmcount-path={os.environ['PEER_LIBRARIES']}/uftrace", "--no-libcall")
    uftrace += ("--no-event", "--no-sched", "-P", "price")
    printing = r'uprobe:PATH:price { printf("%ld\n", nsecs); } uretprobe:PATH:price { printf("%ld\n", nsecs); }'
    floor = Workload(lab)
    lab.start(BUILT / "floor", floor.pid, floor.path, "price")
    workloads = {
        FLOOR: floor.wait_until_traced("calls"),
        PLAIN: under_recorder(lab, "methods=price,maximal=mt"),
        ARGUMENTS: under_recorder(lab, "methods=price(),maximal=mt"),
        PEER_PRINTF: under_script(lab, BPFTRACE, printing),
        UFTRACE: Workload(lab, "workload-uftrace", uftrace).wait_until_traced("calls"),
    }
    times = take_turns(ROUNDS, {name: partial(each.fire, "calls", CALLS) for name, each in workloads.items()})
    workloads[UFTRACE].process.popen.communicate(timeout=TIMEOUT)
    for name in (PLAIN, ARGUMENTS):
        assert workloads[name].recorder.status()["lost"] == 0
        workloads[name].recorder.interrupt()
    return times


def time_stacks(lab: Lab) -> dict[str, list[float]]:
    workloads = {
        "recording": under_recorder(lab, "maximal=bench", "integers"),
        "recording, with its stack": under_recorder(
            lab, "maximal=bench,trigger=tpnid{bench.integers,stacktrace}", "integers"
        ),
        "`query`, `count()` by `ustack`": Workload(lab).under_script(QUERY, "integers", "@[ustack] = count()"),
    }
    return take_turns(ROUNDS, {name: partial(each.fire, "integers", CALLS // 5) for name, each in workloads.items()})


def function_cost(lab: Lab) -> Iterator[Table]:
    times = time_sets(lab, time_calls)
    table = Table("One traced call")
    for name, samples in times.items():
        table.add(name, samples, " ns")
    yield table

    table = Table("One traced call, compared")
    table.add(f"{PLAIN} ÷ {FLOOR}", ratios(times[PLAIN], times[FLOOR]), "×", ("at most", 1.3))
    for above, below in ((ARGUMENTS, FLOOR), (PLAIN, PEER_PRINTF), (PLAIN, UFTRACE)):
        table.add(f"{above} ÷ {below}", ratios(times[above], times[below]), "×")
    yield table

    table = Table("A hit four frames deep")
    for name, samples in time_sets(lab, time_stacks).items():
        table.add(name, samples, " ns")
    yield table
