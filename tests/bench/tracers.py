"""The workload, and the tracers that are put on it: ours, the peers and the floor."""

import os
import pwd
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import BUILD, TIMEOUT, TRACENOTE, Lab, Process, run, wait_until

BUILT = BUILD / "tests/bench"
CORES = len(os.sched_getaffinity(0))
QUERY = [str(TRACENOTE), "query"]
# With a large ring, strings no longer than ours, and its output written in blocks.
BPFTRACE = ["bpftrace", "-B", "full"]
os.environ |= {"BPFTRACE_PERF_RB_PAGES": "4096", "BPFTRACE_MAX_STRLEN": "64"}
# No site that is off takes this many nanoseconds, and no hit takes fewer.
LEAST_HIT_COST = 5


def helpers_of(pid: int) -> list[int]:
    """A tracer's costs include those of the process that it forks to work for it."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    names = {int(child): Path(f"/proc/{child}/comm").read_text() for child in children}
    return [child for child, name in names.items() if name.startswith("tracenote-")]


def cpu_seconds(pid: int) -> float:
    return sum(time.clock_gettime((~each << 3) | 2) for each in (pid, *helpers_of(pid)))


def read_mib(path: str, field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path(path).read_text())
    assert found
    return int(found[1]) / 1024


def memory_mib(pid: int, field: str = "VmRSS") -> float:
    helpers = [read_mib(f"/proc/{each}/smaps_rollup", "Private_Dirty") for each in helpers_of(pid)]
    return read_mib(f"/proc/{pid}/status", field) + sum(helpers)


class Workload:
    """Each runs a file of its own, so that no tracer's probes are on another's."""

    def __init__(self, lab: Lab, program: str = "workload", prefix: tuple[str, ...] = ()) -> None:
        self.lab = lab
        self.path = lab.private_copy(BUILT / program, name=f"workload{len(lab.processes)}")
        self.process = lab.keep(Process(*prefix, self.path))
        self.pid = self.process.pid
        assert self.process.line() == "ready"

    def fire(self, loop: str, count: int, threads: int = 1) -> float:
        """Returns the nanoseconds of CPU time that one pass took."""
        return float(self.process.ask(f"{loop} {threads} {count}"))

    def fire_for_ever(self, loop: str, threads: int = 1) -> None:
        self.process.tell(f"{loop} {threads} {2**60}")

    def wait_until_traced(self, loop: str) -> "Workload":
        wait_until(lambda: self.fire(loop, 10000) > LEAST_HIT_COST)
        return self

    def script(self, site: str, rest: str) -> str:
        return f"usdt:{self.path}:bench:{site} {rest}"

    def under_floor(self) -> "Workload":
        self.lab.start(BUILT / "floor", self.pid, self.path)
        return self.wait_until_traced("integers")

    def under_recorder(self, options: str, *flags: str) -> "Workload":
        self.recorder = self.lab.attach(self.pid, "-X", options, *flags, small=False)
        return self.wait_until_traced("integers")

    def under_script(self, command: list[str], site: str, action: str) -> "Workload":
        script = self.script(site, f"{{ {action}; }}")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.lab.keep(Process(*command, "-p", self.pid, "-e", script, **quiet))
        return self.wait_until_traced(site)


class Lttng:
    """
    A session daemon that sees only our workloads. As root it would be the machine's own, so it
    runs as nobody. It always opens a TCP port for Java and Python agents, so it gets no network.
    """

    def __init__(self, lab: Lab) -> None:
        nobody = pwd.getpwnam("nobody")
        self.lab = lab
        self.home: Path = lab.folder / f"lttng{len(lab.processes)}"
        self.home.mkdir()
        os.chown(self.home, nobody.pw_uid, nobody.pw_gid)
        lab.folder.chmod(0o755)
        hide_shared_folders = (
            'mount -t tmpfs none /dev/shm && mount -t tmpfs none /run && exec "$@"'
        )
        self.prefix = (
            *("unshare", "--net", "--mount", "sh", "-c", hide_shared_folders, "sh"),
            *("setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"),
            *("env", f"LTTNG_HOME={self.home}", f"HOME={self.home}"),
        )
        self.daemon = lab.keep(Process(*self.prefix, "lttng-sessiond", "--no-kernel", "--quiet"))

    def command(self, words: str, status: int | None = 0) -> int:
        result = run(*self.prefix, "lttng", "--no-sessiond", *words.split(), status=status)
        return int(result.returncode)

    def workload(self) -> Workload:
        return Workload(self.lab, "workload-lttng", self.prefix)

    def record(self, workload: Workload, to_memory: bool = False) -> Path:
        """Returns the trace's folder. The default buffers would discard events."""
        name = f"bench{workload.pid}"
        self.command(f"create {name} --output={self.home}/{name}" + " --snapshot" * to_memory)
        sizes = "--subbuf-size=1M --num-subbuf=4" if to_memory else "--subbuf-size=4M --num-subbuf=8"
        self.command(f"enable-channel --userspace {sizes} events")
        self.command(f"track --userspace --vpid={workload.pid}")
        self.command("enable-event --userspace --channel=events bench:*")
        self.command("start")
        return self.home / name


@contextmanager
def lttng_daemon(lab: Lab) -> Iterator[Lttng]:
    lttng = Lttng(lab)
    try:
        wait_until(lambda: lttng.command("list", status=None) == 0)
        yield lttng
    finally:
        # Asked rather than killed, it takes its consumer daemon with it.
        lttng.daemon.popen.terminate()
        lttng.daemon.popen.wait(TIMEOUT)
