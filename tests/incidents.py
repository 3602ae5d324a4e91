"""Drives tests/programs/incidents.c, which measures for itself what `why` should find."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import IN_VM, ROOT, records, tracenote, wait_until

# In ms. It is long beside the delays of a busy machine.
AMOUNT = 600 if IN_VM else 200
TICK = 10**9 // os.sysconf("SC_CLK_TCK")  # in ns
SOURCE = (ROOT / "tests/programs/incidents.c").read_text().split("\n")
TIMES = ("running_ns", "runnable_ns", "blocked_ns", "queued_ns", "unknown_ns")


class Truth(NamedTuple):
    """By the clock, the thread's CPU clock and the kernel's schedstat."""

    elapsed: int
    running: int
    runnable: int
    stolen: int  # from all CPUs, by a virtual machine's host; neither that clock nor schedstat places it

    @property
    def blocked(self):
        return self.elapsed - self.running - self.runnable

    def about(self, nanoseconds, more=0):
        """Within 5%, and more on a busy machine, where `stolen` can be a whole tick short."""
        return pytest.approx(nanoseconds, abs=0.05 * nanoseconds + self.stolen + min(self.runnable, TICK) + more)


def about_blocked(truth):
    """Within 5%. On a busy machine, schedstat and the hooks can disagree on when a wait for a CPU began."""
    return truth.about(truth.blocked + truth.runnable / 2, truth.runnable / 2)


def read_stolen():
    return int(Path("/proc/stat").read_text().split()[8]) * TICK


def plant(program, line):
    """Returns the truth for the whole span, and then for each incident in it."""
    before, answer = read_stolen(), program.ask(line)
    stolen = read_stolen() - before
    return [Truth(*map(int, part.split()), stolen) for part in answer.split(";") if part]


def start(lab, *flags, **options):
    """The program, and a recorder on it that fills its history."""
    program = lab.start("incidents")
    return program, lab.attach(program, "-X", "maximal=all", *flags, **options)


def why(*arguments):
    subjects = json.loads(tracenote("why", "--json", *arguments).stdout)
    for subject in subjects:
        if subject["subject"] == "span":
            times = [cause["ns"] for cause in subject["causes"]]
            assert sum(subject[key] for key in TIMES) == sum(times) == subject["duration_ns"]
            assert times == sorted(times, reverse=True)
    return subjects


def planted(trace):
    """The slowest request. Another thread's span that is still open could come before it."""
    return why(trace, "--span", "lab.request")[0]


def requests(*arguments):
    """Each request's explanation, by its line."""
    found = why(*arguments, "--span", "lab.request", "--slowest", 100)
    return {subject["text"]: subject for subject in found}


def first_blocking(causes):
    """How long a thread runs or waits for a CPU depends on what else the machine is doing."""
    return next(cause for cause in causes if cause["kind"] not in ("cpu", "runqueue"))


def kernel_records(trace, kind):
    return [each for each in records("--kernel", trace) if each["type"] == kind]


def profiled(trace, kind):
    """The records that a profile of samples or of waits counts, in one snap."""
    ongoing = [each for each in kernel_records(trace, "state") if each["kind"] != "cpu" and each["duration_ns"]]
    return kernel_records(trace, kind) + (ongoing if kind == "wait" else [])


def functions(stack):
    """Those of the program's own frames."""
    return [frame["function"] for frame in stack if (frame["file"] or "").endswith("incidents.c")]


def line_in(stack, function):
    return next(frame["line"] for frame in stack if frame["function"] == function)


def line_of(name):
    return next(number for number, line in enumerate(SOURCE, 1) if f"the line of {name} */" in line)


def wait_until_in_futex(pid, count):
    def count_waiters():
        return sum("futex" in path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/wchan"))

    wait_until(lambda: count_waiters() == count)


@contextmanager
def limited(process, controller, version_1, version_2):
    """Puts the process in a new cgroup with these limits, each a file's name and its text."""
    root, limits = Path("/sys/fs/cgroup", controller), version_1
    if IN_VM:
        root, limits = Path("/run/cgroup"), version_2
        if not root.exists():
            root.mkdir()
            assert os.system(f"mount -t cgroup2 none {root}") == 0
        (root / "cgroup.subtree_control").write_text(f"+{controller}")
    group = root / f"tracenote-test-{process.pid}"
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"no cgroup can be made here, and `make test-kernels` covers this: {error}")
    try:
        for name, text in limits.items():
            (group / name).write_text(text)
        (group / "cgroup.procs").write_text(str(process.pid))
        yield group
    finally:
        process.popen.kill()
        process.popen.wait()
        wait_until(lambda: not (group / "cgroup.procs").read_text())
        group.rmdir()
