"""How long a tracer takes to start, and to let go."""

import resource
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from figures import Table, ratios, take_turns
from harness import ROOT, TRACENOTE, Lab, Process, json_lines, tracenote
from tracers import BPFTRACE, BUILT, QUERY, Workload, memory_mib

QUERY_ROUNDS = 15
ATTACH_ROUNDS = 7


def time_to_first_hit(workload: Workload, command: list[str], script: str = "") -> tuple[float, float]:
    """In milliseconds, with the peak of resident memory in MiB."""
    script = script or workload.script("integers", r'/!@seen/ { @seen = 1; printf("hit\n"); }')
    start = time.monotonic()
    tracer = workload.lab.keep(
        Process(*command, "-p", workload.pid, "-e", script, stderr=subprocess.DEVNULL)
    )
    while tracer.line() != "hit":
        pass
    result = 1000 * (time.monotonic() - start), memory_mib(tracer.pid, "VmHWM")
    tracer.popen.kill()
    tracer.finish(None)
    return result


def compare_starts(title: str, workload: Workload, most: tuple[float, float], script: str = "") -> Table:
    """`most` has the targets for time and memory."""
    commands = {"`query`": QUERY, "bpftrace": ["bpftrace"]}
    jobs = {name: partial(time_to_first_hit, workload, words, script) for name, words in commands.items()}
    results = take_turns(QUERY_ROUNDS, jobs)
    table = Table(title)
    for index, (what, unit) in enumerate((("time", " ms"), ("memory", " MiB"))):
        samples = {name: [each[index] for each in results[name]] for name in commands}
        for name in commands:
            table.add(f"{what}, {name}", samples[name], unit)
        table.add(f"{what}, ours ÷ bpftrace's", ratios(*samples.values()), "×", ("at most", most[index]))
    return table


def query_start(lab: Lab) -> Iterator[Table]:
    workload = Workload(lab)
    workload.fire_for_ever("integers")
    yield compare_starts("From starting a query to its first hit", workload, (0.25, 0.2))


def seconds_to_run(command: list[str], open_files: int, says: str) -> float:
    limits = (open_files, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    start = time.monotonic()
    output = subprocess.check_output(
        command,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits),
    )
    assert says in output, output
    return time.monotonic() - start


def attach_and_detach(pid: int, pattern: str) -> tuple[int, list[float]]:
    """How many sites match, and the seconds of each round. It must cope with few open files."""
    tracepoints = json_lines(tracenote("list", "-p", pid, "--json", pattern).stdout)
    command = [str(TRACENOTE), "attach", "-p", str(pid), "-X", f"count={pattern}", "--for", "1ms"]
    times = [seconds_to_run(command, 256, "attached:") for _ in range(ATTACH_ROUNDS)]
    return sum(len(each["sites"]) for each in tracepoints), times


def attach(lab: Lab) -> Iterator[Table]:
    table = Table("Attach and detach")
    [jdk] = Path("/usr/lib/jvm").glob("java-17-openjdk-*")
    java = lab.start(jdk / "bin/java", ROOT / "tests/real/Workload.java")
    sites, times = attach_and_detach(java.pid, "h*.*")
    table.add(f"HotSpot's {sites} sites", times, " s")
    # bpftrace 0.27 fails on all of them, with "Argument list too long".
    sites, times = attach_and_detach(java.pid, "hotspot_jni.Get*")
    table.add(f"{sites} of them", times, " s")
    script = f"usdt:{jdk}/lib/server/libjvm.so:hotspot_jni:Get* {{ @ = count(); }} interval:ms:1 {{ exit(); }}"
    command = ["env", "BPFTRACE_MAX_PROBES=2000", "BPFTRACE_MAX_BPF_PROGS=2000", *BPFTRACE]
    peer = seconds_to_run([*command, "-p", str(java.pid), "-e", script], 4096, "Attach")
    table.add("the same, bpftrace", [peer], " s")
    table.add("bpftrace's ÷ ours", [peer / each for each in times], "×", ("at least", 50))

    program = lab.start(lab.private_copy(BUILT / "many-sites"))
    sites, times = attach_and_detach(program.pid, "part*.*")
    table.add(f"{sites:,} sites", times, " s", ("under", 2))
    recorder = lab.attach(program, "-X", "count=part*.*")
    program.ask("")
    assert list(recorder.counts().values()) == [1] * sites
    yield table
