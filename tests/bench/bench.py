#!/usr/bin/python3
"""Measures tracenote beside an empty BPF program and bpftrace. Name sections to run only those."""

import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import BUILD, ROOT, TRACENOTE, Lab, Process, info, run, tracenote, wait_until

ROUNDS = 41
FLOOD_SECONDS = 10


def start_workload(lab):
    """Each has a file of its own, so that no tracer's probes are on another's."""
    path = lab.private_copy(BUILD / "tests/bench/workload", name=f"workload{len(lab.processes)}")
    workload = lab.start(path)
    workload.path = path
    return workload


def with_floor(lab, workload):
    lab.start(BUILD / "tests/bench/floor", workload.pid, workload.path)


def with_tracenote(*options):
    return lambda lab, workload: lab.attach(workload, *options, small=False)


def with_script(command, site, action):
    def attach(lab, workload):
        script = f"usdt:{workload.path}:bench:{site} {{ {action}; }}"
        lab.keep(
            Process(
                *command,
                "-p",
                workload.pid,
                "-e",
                script,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        )
        wait_until(lambda: float(workload.ask(f"{site} 1 2000")) > 100)

    return attach


def hit_cost(lab):
    """One thread. The rows take turns, and each ratio is to the floor of the same round."""
    count_by_key, printf = "@[arg1] = count()", 'printf("%ld %ld %s\\n", arg0, arg1, str(arg2))'
    rows = [
        ("empty loop", "empty 1 20000000", None),
        ("site off", "integers 1 20000000", None),
        ("empty BPF program (the floor)", "integers 1 20000", with_floor),
        ("count=", "integers 1 20000", with_tracenote("-X", "count=bench")),
        ("record three integers", "integers 1 20000", with_tracenote("-X", "maximal=bench")),
        (
            "record two integers and a string",
            "string 1 20000",
            with_tracenote("-X", "maximal=bench"),
        ),
        (
            "query, count() by key",
            "integers 1 20000",
            with_script([TRACENOTE, "query"], "integers", count_by_key),
        ),
        (
            "bpftrace, count() by key",
            "integers 1 20000",
            with_script(["bpftrace"], "integers", count_by_key),
        ),
        (
            "bpftrace, printf of the same string",
            "string 1 5000",
            with_script(["bpftrace"], "string", printf),
        ),
    ]
    workloads = [start_workload(lab) for _ in rows]
    for workload, (_, _, attach) in zip(workloads, rows):
        if attach:
            attach(lab, workload)
    rounds = [
        [float(workload.ask(row[1])) for workload, row in zip(workloads, rows)]
        for _ in range(ROUNDS)
    ]
    print(f"{'Cost of one hit':38}{'ns':>9}{'quartiles':>20}{'x floor':>9}")
    for index, (name, _, attach) in enumerate(rows):
        low, median, high = statistics.quantiles([times[index] for times in rounds])
        ratio = statistics.median(times[index] / times[2] for times in rounds)
        print(
            f"{name:38}{median:9.1f}{f'{low:.1f} - {high:.1f}':>20}"
            + (f"{ratio:9.2f}" if attach else "")
        )


def cpu_seconds(pid):
    return time.clock_gettime((~pid << 3) | 2)


def memory_mib(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def flood(lab):
    """Every core fires flat out, with default settings."""
    cores = os.cpu_count()
    for name, options in (("history", ["-X", "maximal=bench"]), ("a file", ["-o", "flood.tn"])):
        workload = start_workload(lab)
        tracer = lab.attach(workload, *options, small=False)
        tracer_before, end = cpu_seconds(tracer.pid), time.monotonic() + FLOOD_SECONDS
        workload.ask(f"integers {cores} {1000000 // cores}")
        memory = memory_mib(tracer.pid)
        while time.monotonic() < end:
            workload.ask(f"integers {cores} 500000")
        status, hits = tracer.status(), sum(tracer.counts().values())
        share = (cpu_seconds(tracer.pid) - tracer_before) / cpu_seconds(workload.pid)
        print(
            f"Flat out to {name}: {hits:,} hits, {status['lost']} lost; tracer CPU {share:.1%} of the workload's; "
            f"resident {memory:.1f} MiB after 1,000,000 hits and {memory_mib(tracer.pid):.1f} at the end"
        )
        tracer.interrupt()
    records = info("flood.tn")["records"]
    print(f"File size: {os.path.getsize('flood.tn') / records:.1f} bytes a record")
    for flags in ([], ["--json"]):
        start = time.monotonic()
        subprocess.run(
            [TRACENOTE, "format", "flood.tn", *flags], stdout=subprocess.DEVNULL, check=True
        )
        print(
            f"{' '.join(['format', *flags])}: {records / (time.monotonic() - start) / 1e6:.1f} million records a second"
        )


def query_start(lab):
    """From starting a query on a busy site to its first line."""
    workload = start_workload(lab)
    workload.tell("integers 1 1000000000000")
    script = f'usdt:{workload.path}:bench:integers /!@seen/ {{ @seen = 1; printf("hit\\n"); }}'
    commands = {"query": [TRACENOTE, "query"], "bpftrace": ["bpftrace"]}
    results = {name: [] for name in commands}
    for _ in range(7):
        for name, command in commands.items():
            start = time.monotonic()
            tracer = Process(*command, "-p", workload.pid, "-e", script, stderr=subprocess.DEVNULL)
            while tracer.line() != "hit":
                pass
            results[name].append((time.monotonic() - start, memory_mib(tracer.pid, "VmHWM")))
            tracer.popen.kill()
            tracer.finish(None)
    for name, runs in results.items():
        seconds, memory = map(statistics.median, zip(*runs))
        print(f"{name}, to its first hit: {seconds * 1000:.0f} ms, {memory:.0f} MiB at most")


def idle(lab):
    workload = start_workload(lab)
    tracer = lab.attach(workload, "-X", "maximal=bench", small=False)
    before, start = cpu_seconds(tracer.pid), time.monotonic()
    time.sleep(10)
    print(
        f"Idle tracer: {(cpu_seconds(tracer.pid) - before) / (time.monotonic() - start):.2%} of a core"
    )


def hotspot(lab):
    """Attaches to every site of a JVM, with a low soft limit on open files."""
    java = lab.start(
        "/usr/lib/jvm/java-17-openjdk-"
        + run("dpkg", "--print-architecture").stdout.strip()
        + "/bin/java",
        ROOT / "tests/bench/Idle.java",
    )
    sites = tracenote("list", "-p", java.pid, "--json", "h*.*").stdout.count('"template"')
    limits = (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    times = []
    for _ in range(5):
        start = time.monotonic()
        tracenote(
            "attach",
            "-p",
            java.pid,
            "-X",
            "count=all",
            "--for",
            "1ms",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits),
        )
        times.append(time.monotonic() - start)
    print(
        f"Attach and detach, HotSpot's {sites} sites, 256 open files: {statistics.median(times):.2f} s"
    )


def main():
    in_order = (hit_cost, flood, query_start, idle, hotspot)
    sections = {section.__name__: section for section in in_order}
    model = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    print(
        f"{os.cpu_count()} x {model or os.uname().machine}; {run('bpftrace', '--version').stdout.strip()}"
    )
    print(tracenote("doctor").stdout)
    for name in sys.argv[1:] or sections:
        with tempfile.TemporaryDirectory(prefix="tracenote-bench-") as folder:
            os.chdir(folder)
            os.environ["TRACENOTE_RUNTIME_DIR"] = tempfile.mkdtemp(dir="/dev/shm")
            lab = Lab(Path(folder))
            try:
                sections[name](lab)
            finally:
                lab.close()
                run("rm", "-r", os.environ["TRACENOTE_RUNTIME_DIR"])
        print(flush=True)


if __name__ == "__main__":
    main()
