"""The tools that Debian ships with bpftrace, unmodified, under bpftrace and under `query` at the same time.

They watch the whole machine, so this runs only in a guest. PEER_ROOT is where the package is unpacked.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from harness import IN_VM, TRACENOTE, run, wait_until

ROOT = Path(os.environ.get("PEER_ROOT", "/"))
LIBRARIES = ROOT / "usr/lib/x86_64-linux-gnu"
PEER = [LIBRARIES / "ld-linux-x86-64.so.2", "--library-path", LIBRARIES, ROOT / "usr/bin/bpftrace"]
TOOLS = sorted(path.stem for path in (ROOT / "usr/sbin").glob("*.bt"))
AT_ONCE = 10
CLOCK = r"\d\d:\d\d:\d\d(?:\.\d+)?"

# What is compared, where that is not each line that names the workload. The rest is a time, or is
# the tracers' own doing. A histogram of times is compared by its total.
AFTER_A_TIME = r"^\S* +(.*seeded.*)"
NAMES_OF_MAPS = r"^@\w*"
COMPARED = {
    # bpftrace 0.23 prints R for M on Linux 6.12, and keeps longer strings.
    "dcsnoop": r"^\d+ +(\d+ +seeded) [RM] (.{0,60})",
    "biolatency": r"^@.*", "biolatency-kp": r"^@.*", "biosnoop": r"^\d+ +(.*seeded.*?) +\d+$",
    "biostacks": r"^@usecs\[\n[^]]*\].*", "bitesize": r"^@\[seeded\]:.*\n(?:\[.*\n)+",
    "cpuwalk": NAMES_OF_MAPS, "execsnoop": AFTER_A_TIME,
    "gethostlatency": r"(\d+ +seeded) +\d+ (.*)", "loads": r"load averages: (?=\d+\.\d{3} )", "oomkill": r".*pages",
    "pidpersec": r"PIDs/sec: (?=@: \d)", "runqlat": NAMES_OF_MAPS, "runqlen": NAMES_OF_MAPS,
    "ssllatency": r"^(@stat\w*).*(count \d+)", "sslsnoop": r"^\d+ +(\d+ +seeded) +\d+ (.*)",
    "syscount": r"^@process\[seeded\].*", "tcpdrop": r".*127\.0\.0\.1.*", "tcplife": r"(.*seeded.*) \d+$",
    "tcpretrans": r".*127\.0\.0\.1.*", "tcpsynbl": r"^@backlog\[\d.*\n(?:\[.*\n)+", "threadsnoop": AFTER_A_TIME,
    "vfscount": r"^@\[vfs_(?:mkdir|statfs)\].*", "vfsstat": r"^@\[vfs_(?:open|read|write)\]",
    "swapin": r"^@\[seeded, \d+\]", "undump": r"^ *seeded .*", "writeback": r"^ +(\S+ +\d+ +sync) ",
}
# These print a sample or a count at each tick of the tracer's own clock.
BY_INTERVAL = ("loads", "pidpersec", "swapin", "vfsstat")


@cache
def prepare_guest():
    """Returns two block devices. A uprobe needs its file in the guest's memory."""
    assert IN_VM
    folder = Path(tempfile.mkdtemp())
    run("mount", "-t", "tracefs", "none", "/sys/kernel/tracing")
    run("mount", "-t", "cgroup2", "none", "/sys/fs/cgroup")
    Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+memory")
    for path in ("/bin/bash", *(f"/lib/x86_64-linux-gnu/lib{name}" for name in ("c.so.6", "ssl.so.3", "crypto.so.3"))):
        run("mount", "--bind", shutil.copy(path, folder), path)
    for name in ("disk", "swap"):
        (folder / name).write_bytes(bytes(8 << 20))
    run("mkswap", folder / "swap")
    return [run("losetup", "--find", "--show", folder / name).stdout.strip() for name in ("disk", "swap")]


def start(command, tool, name):
    with open(f"{tool}.{name}", "w") as output, open(f"{tool}.{name}.errors", "w") as errors:
        return subprocess.Popen([*command, "-B", "none", ROOT / f"usr/sbin/{tool}.bt"], stdout=output, stderr=errors)


def is_waiting_for_hits(tracer):
    """bpftrace prints its heading before it attaches."""
    return tracer.poll() is not None or re.search("ep_poll|do_epoll", Path(f"/proc/{tracer.pid}/wchan").read_text())


def finish(tracer):
    """bpftrace 0.17 can miss a signal."""
    try:
        return tracer.wait(20)
    except subprocess.TimeoutExpired:
        tracer.send_signal(signal.SIGINT)
        return tracer.wait(60)


@cache
def run_tools(first):
    """{(tool, tracer): (status, output, errors)}. Several share a run of the workload, for speed."""
    devices = prepare_guest()
    commands = {"peer": PEER, "ours": [TRACENOTE, "query"]}
    tracers = {}
    for name, command in commands.items():
        tracers |= {(tool, name): start(command, tool, name) for tool in TOOLS[first:first + AT_ONCE]}
    for (tool, name), tracer in tracers.items():
        wait_until(lambda: is_waiting_for_hits(tracer) if name == "peer"
                   else tracer.poll() is not None or Path(f"{tool}.{name}").stat().st_size)
    try:
        run(sys.executable, Path(__file__).with_name("workload.py"), *devices)
    finally:
        for tracer in tracers.values():
            tracer.send_signal(signal.SIGINT)
    return {
        (tool, name): (finish(tracer), *(Path(f"{tool}.{name}{end}").read_text(errors="replace")
                                         for end in ("", ".errors")))
        for (tool, name), tracer in tracers.items()
    }


def total_of(histogram):
    return f" {sum(map(int, re.findall(r'([0-9]+) [|]', histogram[0])))} in all\n"


def answer(tool, output):
    if tool.startswith("bio"):
        # One address has several of these names.
        output = re.sub("__(?:do|x64|ia32)_sys_", "sys_", output)
        output = re.sub(r" ?\n(?:\[.*\n)+", total_of, output)
    # Versions of bpftrace differ in their spaces.
    output = re.sub(" +", " ", re.sub(CLOCK, "", output)).replace(" \n", "\n")
    found = re.findall(COMPARED.get(tool, ".*seeded.*"), output, re.M)
    return sorted(set(found) if tool in BY_INTERVAL else found)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_gives_bpftrace_s_answer(tool):
    results = run_tools(TOOLS.index(tool) // AT_ONCE * AT_ONCE)
    (peer_status, theirs, peer_errors), (status, ours, errors) = results[tool, "peer"], results[tool, "ours"]
    print(f"bpftrace: {peer_errors[-600:]}{theirs[:1500]}\nquery: {errors[-600:]}{ours[:1500]}")
    if peer_status:
        pytest.skip(f"{tool}: bpftrace fails, and query {'fails' if status else 'runs'}: {peer_errors.strip()[-150:]}")
    if status and re.search("has no such|no function in", errors) and not answer(tool, theirs):
        pytest.skip(f"{tool}: its probes are absent, which is an error in query and not in bpftrace")
    assert status == 0
    mine, peers = Counter(answer(tool, ours)), Counter(answer(tool, theirs))
    assert mine == peers, f"only query: {mine - peers}; only bpftrace: {peers - mine}"
    if not peers:
        pytest.skip(f"{tool}: both run, and neither sees anything")
