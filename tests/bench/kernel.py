"""What a query of the kernel costs, beside bpftrace. Every script is narrowed to the workload."""

import subprocess
from collections.abc import Iterator
from functools import partial

from attaching import compare_starts
from figures import Table, ratios, take_turns
from harness import Lab, Process
from tracers import BPFTRACE, QUERY, Workload

ROUNDS = 15
CALLS = 200000
PROBE = "tracepoint:syscalls:sys_enter_getpgid"
ACTIONS = {"`count()`": "@ = count()", "`hist()` by a key": "@[comm, args.pid] = hist(nsecs & 1023)"}


def time_calls(workload: Workload, command: list[str], action: str) -> float:
    """One tracer at a time, as a kernel probe runs for every process before it is narrowed."""
    script = f"{PROBE} /pid == {workload.pid}/ {{ {action}; }}" + r' interval:ms:100 { printf("live\n"); }'
    tracer = workload.lab.keep(Process(*command, "-B", "line", "-e", script, stderr=subprocess.DEVNULL))
    while tracer.line() != "live":
        pass
    result = min(workload.fire("syscalls", CALLS) for _ in range(3))
    tracer.popen.kill()
    tracer.finish(None)
    return result


def kernel_query(lab: Lab) -> Iterator[Table]:
    workload = Workload(lab)
    table = Table("A system call with a probe on it")
    table.add("with none", [workload.fire("syscalls", CALLS) for _ in range(ROUNDS)], " ns")
    for what, action in ACTIONS.items():
        commands = {"`query`": QUERY, "bpftrace": BPFTRACE[:1]}
        jobs = {name: partial(time_calls, workload, words, action) for name, words in commands.items()}
        times = take_turns(ROUNDS, jobs)
        for name, samples in times.items():
            table.add(f"{what}, {name}", samples, " ns")
        table.add(f"{what}, ours ÷ bpftrace's", ratios(*times.values()), "×", ("at most", 1))
    yield table

    workload.fire_for_ever("syscalls")
    for what, test in (("a tracepoint", "args.pid == 0"), ("a script with the kernel's types", "curtask->tgid")):
        script = f"{PROBE} /pid == {workload.pid} && {test} && !@seen/" + r' { @seen = 1; printf("hit\n"); }'
        yield compare_starts(f"Starting {what}", workload, (0.3, 0.25), script)
