"""The recorder under load: a flood of hits, no hits, and a database."""

import os
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from figures import Table, ratios, take_turns
from harness import Lab, Process, info, process_state, run, wait_until
from postgresql import Server
from tracers import BPFTRACE, CORES, Workload, cpu_seconds, memory_mib

FLOOD_SECONDS = 30
IDLE_SECONDS = 5
PGBENCH_ROUNDS = 15
PGBENCH_SECONDS = 2


def cpu_each_second(pids: list[int], seconds: int) -> list[list[float]]:
    """For each process, the CPU time that it used in each second."""
    readings = [[cpu_seconds(pid) for pid in pids]]
    for _ in range(seconds):
        time.sleep(1)
        readings.append([cpu_seconds(pid) for pid in pids])
    return [[b - a for a, b in zip(own, own[1:])] for own in zip(*readings)]


def flood_one(lab: Lab, table: Table, name: str, most_cpu: int, trace: Path | None) -> None:
    workload = Workload(lab).under_recorder("maximal=bench" + (f",output={trace}" if trace else ""))
    recorder = workload.recorder
    workload.fire("integers", 1000000 // CORES, CORES)
    memory = memory_mib(recorder.pid)
    workload.fire_for_ever("integers", CORES)
    used = cpu_each_second([recorder.pid, workload.pid], FLOOD_SECONDS)
    workload.process.signal(signal.SIGSTOP)
    threads = [int(tid) for tid in os.listdir(f"/proc/{workload.pid}/task")]
    wait_until(lambda: all(process_state(tid) == "T" for tid in threads))
    hits, lost = sum(recorder.counts().values()), recorder.status()["lost"]
    growth = memory_mib(recorder.pid) - memory
    recorder.interrupt()
    table.add(f"{name}: hits", [hits / 1e6], " million")
    table.add(f"{name}: lost", [lost], "", ("at most", 0))
    shares = [100 * share for share in ratios(*used)]
    table.add(f"{name}: the tracer's CPU time ÷ the workload's", shares, "%", ("at most", most_cpu))
    table.add(f"{name}: resident memory after a million hits", [memory], " MiB")
    table.add(f"{name}: its growth from then on", [growth], " MiB")
    if trace:
        assert info(trace)["records"] == hits - lost
        table.add(f"{name}: size of a record", [trace.stat().st_size / (hits - lost)], " bytes")


def flood(lab: Lab) -> Iterator[Table]:
    table = Table("Every core flat out")
    flood_one(lab, table, "to the history", 10, None)
    flood_one(lab, table, "to a file too", 25, Path("flood.tn"))
    yield table


def idle(lab: Lab) -> Iterator[Table]:
    recorder = Workload(lab).under_recorder("maximal=bench").recorder
    [used] = cpu_each_second([recorder.pid], IDLE_SECONDS)
    table = Table("A recorder with no hits")
    table.add("share of a core", [100 * seconds for seconds in used], "%")
    yield table


def select_only(server: Server) -> tuple[float, int]:
    """Transactions a second, and how many there were."""
    options = f"--select-only -n -c {CORES} -j {CORES} -T {PGBENCH_SECONDS} postgres"
    report = run(*server.client("pgbench", *options.split())).stdout
    [rate] = re.findall(r"tps = ([\d.]+)", report)
    [count] = re.findall(r"actually processed: (\d+)", report)
    return float(rate), int(count)


def select_under_recorder(lab: Lab, server: Server) -> float:
    options = ["--follow", "-o", "statements.tn", "-X", "maximal=postgresql.query__start"]
    recorder = lab.attach(server.pid, *options, small=False)
    rate, count = select_only(server)
    recorder.interrupt()
    assert info("statements.tn")["records"] >= count
    return rate


def select_under_bpftrace(lab: Lab, server: Server) -> float:
    script = rf'usdt:{server.binary}:postgresql:query__start {{ printf("%s\n", str(arg0)); }}'
    printed = Path("statements.txt")
    with printed.open("w") as out:
        peer = lab.keep(Process(*BPFTRACE, "-e", script, stdout=out, stderr=subprocess.DEVNULL))
    few = server.client("pgbench", *"--select-only -n -t 500 postgres".split())
    wait_until(lambda: run(*few) and "SELECT" in printed.read_text())
    rate, _ = select_only(server)
    peer.signal(signal.SIGINT)
    peer.finish()
    return rate


def pgbench(lab: Lab) -> Iterator[Table]:
    server = Server(lab.folder)
    try:
        wait_until(server.is_ready)
        run(*server.client("pgbench", "--initialize", "postgres"))
        jobs = {
            "untraced": lambda: select_only(server)[0],
            "tracenote": lambda: select_under_recorder(lab, server),
            "bpftrace": lambda: select_under_bpftrace(lab, server),
        }
        rates = take_turns(PGBENCH_ROUNDS, jobs)
    finally:
        server.stop()
    table = Table("pgbench, select-only")
    table.add("transactions a second, untraced", rates["untraced"])
    losses = {
        name: [100 * (1 - kept) for kept in ratios(rates[name], rates["untraced"])]
        for name in ("tracenote", "bpftrace")
    }
    for name, samples in losses.items():
        table.add(f"throughput lost under {name}", samples, "%")
    ours, theirs = (statistics.median(samples) for samples in losses.values())
    # Where noise hides the peer's loss, the ratio must not turn negative and so pass.
    table.add("ours ÷ bpftrace's", [ours / max(theirs, 0.01)], "×", ("at most", 0.5))
    yield table
