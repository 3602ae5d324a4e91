"""The size of a trace, and the commands that read it."""

import re
import resource
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from figures import Table, ratios, take_turns
from harness import TRACENOTE, Lab, export_formats, info, run
from tracers import Workload, lttng_daemon

FORMAT_ROUNDS = 7
SCALING_ROUNDS = 3
MILLION = 1000000
LARGE_SIZE = 1000 * MILLION
RECORDS_IN_A_PASS = {"string": 1, "spans": 5}
# What still counts as linear time and as flat memory, over ten times the records.
MOST_GROWTH = 1.2
READERS = {
    "report": ["report"],
    **{f"export --to {kind}": ["export", "--to", kind, "-o", "-"] for kind in export_formats()},
    "query -r": ["query", "-e", "usdt:*:bench:found { @[arg1] = count(); }", "-r"],
}


class Usage(NamedTuple):
    cpu_seconds: float
    peak_mib: float


def measure(*command: str | Path) -> Usage:
    """Through time(1), as a child of ours would start with this process's peak as its own."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(["time", "-f%M", "-opeak", *command], stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Usage(seconds, int(Path("peak").read_text()) / 1024)


def record(lab: Lab, loop: str, records: int) -> Path:
    trace = Path(f"{loop}-{records}.tn")
    workload = Workload(lab)
    recorder = lab.attach(workload.pid, "-o", trace, small=False)
    workload.fire(loop, records // RECORDS_IN_A_PASS[loop])
    recorder.interrupt()
    assert info(trace)["records"] == records
    return trace


def record_with_lttng(lab: Lab, loop: str, records: int) -> Path:
    with lttng_daemon(lab) as lttng:
        workload = lttng.workload()
        trace = lttng.record(workload)
        workload.fire(loop, records)
        lttng.command("destroy")
    counted = run("babeltrace2", trace, "-c", "sink.utils.counter", "-p", "step=+0").stdout
    assert re.findall(r"(\d+) Event messages", counted) == [str(records)], counted
    return trace


def formatting(lab: Lab) -> Iterator[Table]:
    ours, theirs = record(lab, "string", MILLION), record_with_lttng(lab, "string", MILLION)
    table = Table("The size of a record")
    size = ours.stat().st_size / MILLION
    peer_size = sum(path.stat().st_size for path in theirs.rglob("*") if path.is_file()) / MILLION
    table.add("tracenote", [size], " bytes")
    table.add("LTTng", [peer_size], " bytes")
    table.add("LTTng's ÷ ours", [peer_size / size], "×", ("at least", 3))
    yield table

    jobs = {
        "`format`": partial(measure, TRACENOTE, "format", ours),
        "`format --json`": partial(measure, TRACENOTE, "format", "--json", ours),
        "babeltrace2": partial(measure, "babeltrace2", theirs),
    }
    rates = {
        name: [1 / usage.cpu_seconds for usage in usages]
        for name, usages in take_turns(FORMAT_ROUNDS, jobs).items()
    }
    table = Table("Records printed a second")
    for name, samples in rates.items():
        table.add(name, samples, " million")
    relative = ratios(rates["`format`"], rates["babeltrace2"])
    table.add("`format` ÷ babeltrace2", relative, "×", ("at least", 5))
    yield table


def scaling(lab: Lab) -> Iterator[Table]:
    traces = {millions: record(lab, "spans", millions * MILLION) for millions in (1, 10)}
    jobs = {
        (name, millions): partial(measure, TRACENOTE, *words, trace)
        for name, words in READERS.items()
        for millions, trace in traces.items()
    }
    usages = take_turns(SCALING_ROUNDS, jobs)
    large = Table("Reading 10 million records")
    growth = Table("10 million records ÷ 1 million")
    for name in READERS:
        (short, small), (long, big) = (zip(*usages[name, millions]) for millions in traces)
        large.add(f"`{name}`, time", long, " s")
        large.add(f"`{name}`, memory", big, " MiB")
        growth.add(f"`{name}`, time", ratios(long, short), "×", ("at most", 10 * MOST_GROWTH))
        growth.add(f"`{name}`, memory", ratios(big, small), "×", ("at most", MOST_GROWTH))
    yield large
    yield growth


def seeking(lab: Lab) -> Iterator[Table]:
    trace, workload = Path("large.tn"), Workload(lab)
    recorder = lab.attach(workload.pid, "-o", trace, small=False)
    workload.fire_for_ever("string")
    while trace.stat().st_size < LARGE_SIZE:
        time.sleep(1)
    recorder.interrupt()
    workload.process.popen.kill()
    command = [TRACENOTE, "report", trace]
    jobs = {
        "all of it": partial(measure, *command),
        "one second of it": partial(measure, *command, "--since", "20s", "--until", "21s"),
    }
    times = {name: [each.cpu_seconds for each in usages] for name, usages in take_turns(SCALING_ROUNDS, jobs).items()}
    table = Table("Reading a trace of 1 GB")
    table.add("all of it", times["all of it"], " s")
    table.add("one second of it", times["one second of it"], " s", ("under", 0.2))
    table.add("all ÷ one second", ratios(*times.values()), "×")
    yield table
