"""What `--why` costs the machine and the traced process, and what `why` itself takes."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from figures import Table, ratios, take_turns
from harness import TRACENOTE, Lab, Process, Recorder, info, run, wait_until
from postgresql import Server
from reading import measure
from tracers import CORES, Workload

SWITCH_ROUNDS = 101
SWITCH_PASSES = 10000
PGBENCH_ROUNDS = 451
PGBENCH_WINDOW = 0.2
WHY_ROUNDS = 7
ON, OFF = "waits,samples", "waits=off,samples=off"


def off_and_on(rounds: int, recorder: Recorder, job: Callable[[], float]) -> tuple[list[float], list[float]]:
    def run_with(options: str) -> float:
        recorder.set(options)
        return job()

    found = take_turns(rounds, {options: partial(run_with, options) for options in (OFF, ON)})
    return found[OFF], found[ON]


def time_switch(workload: Workload) -> float:
    """By the clock, so that whatever the tracer takes from that CPU counts too."""
    start = time.monotonic_ns()
    workload.fire("switches", SWITCH_PASSES)
    return (time.monotonic_ns() - start) / (2 * SWITCH_PASSES)


def switch_cost(lab: Lab) -> Iterator[Table]:
    traced, other = Workload(lab).under_recorder("maximal=bench"), Workload(lab)
    table = Table("A switch between tasks")
    for name, workload, most in (("not traced", other, 1.12), ("traced", traced, 1.25)):
        off, on = off_and_on(SWITCH_ROUNDS, traced.recorder, partial(time_switch, workload))
        table.add(f"{name}, without `--why`", off, " ns")
        table.add(f"{name}, with ÷ without", ratios(on, off), "×", ("at most", most))
    yield table

    off, on = off_and_on(SWITCH_ROUNDS, traced.recorder, partial(traced.fire, "spans", SWITCH_PASSES // 5))
    table = Table("Two spans and an event")
    table.add("with `--why` ÷ without", ratios(on, off), "×")
    yield table


def count_statements(recorder: Recorder) -> tuple[int, float]:
    return recorder.counts()["postgresql.query__start"], time.monotonic()


def statement_rate(recorder: Recorder) -> float:
    first, start = count_statements(recorder)
    time.sleep(PGBENCH_WINDOW)
    last, end = count_statements(recorder)
    return (last - first) / (end - start)


def pgbench_why(lab: Lab) -> Iterator[Table]:
    """One long run, as its rate drifts by more than is being measured."""
    server = Server(lab.folder)
    try:
        wait_until(server.is_ready)
        run(*server.client("pgbench", "--initialize", "postgres"))
        recorder = lab.attach(server.pid, "--follow", "-X", "maximal=postgresql.query", small=False)
        options = f"--select-only -n -c {CORES} -j {CORES} -T 3600 postgres"
        load = lab.keep(Process(*server.client("pgbench", *options.split())))
        wait_until(lambda: count_statements(recorder)[0] > 100000)
        off, on = off_and_on(PGBENCH_ROUNDS, recorder, partial(statement_rate, recorder))
        load.popen.kill()
        recorder.interrupt()
    finally:
        server.stop()
    table = Table("pgbench, select-only, with its statements recorded")
    table.add("transactions a second", off)
    table.add("throughput lost to `--why`", [100 * (1 - kept) for kept in ratios(on, off)], "%", ("at most", 3))
    yield table


def why_cost(lab: Lab) -> Iterator[Table]:
    workload = Workload(lab)
    recorder = lab.attach(workload.pid, "--why", "-X", "maximal=bench,buffers=64m,waits=50us", small=False)
    while not recorder.status()["destinations"]["history"]["overwritten"]:
        workload.fire("spans", 100000)
        workload.fire("switches", 100000)
    snap = recorder.snap()
    recorder.interrupt()
    usages = [measure(TRACENOTE, "why", snap) for _ in range(WHY_ROUNDS)]
    summary = info(snap)
    table = Table("`why` on a snap of a full 64 MiB history")
    table.add("hits", [summary["records"]])
    table.add("waits", [summary["kernel_records"]["waits"]["records"]])
    table.add("time", [usage.cpu_seconds for usage in usages], " s", ("at most", 1))
    table.add("memory", [usage.peak_mib for usage in usages], " MiB", ("at most", 200))
    yield table
