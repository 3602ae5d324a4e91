"""What the offline and live tests share: running tracenote, and driving the programs it traces."""

import atexit
import contextlib
import json
import os
import re
import resource
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("BUILD", "build")
TRACENOTE = BUILD / "tracenote"


def copy_from_build(*names):
    """Returns a folder that has those of them that are built, and lasts as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix="tracenote-programs-")).resolve()
    folder.chmod(0o755)
    atexit.register(shutil.rmtree, folder)
    built = [name for name in names if (BUILD / name).exists()]
    if built:
        subprocess.run(["cp", "--archive", "--parents", *built, folder], cwd=BUILD, check=True)
    return folder


# A probe with no pid filter, as with --follow, is in every process that maps its file. So each worker
# has its own programs, and a test never switches on the tracepoints of one that runs beside it.
COPIES = copy_from_build("tests/programs", "tests/fast", "libtracenote.so.0")
PLAIN_PROGRAMS, FAST_PROGRAMS = COPIES / "tests/programs", COPIES / "tests/fast"
# `make test-lane` runs the live tests on programs that are built with TN_FAST.
PROGRAMS = FAST_PROGRAMS if "TRACENOTE_TEST_FAST" in os.environ else PLAIN_PROGRAMS
IN_VM = "TRACENOTE_IN_VM" in os.environ
# Only ever reached when a test fails.
TIMEOUT = int(os.environ.get("TRACENOTE_TEST_TIMEOUT", 600 if IN_VM else 60))
needs_host_tools = pytest.mark.skipif(
    IN_VM and not shutil.which("gcc"), reason="the arm64 guest has no compiler and no mkfs.xfs"
)


def run(*command, status=0, **options):
    """Runs a command to its end and checks its exit status, unless that is None."""
    options.setdefault("text", True)
    options.setdefault("timeout", TIMEOUT)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run([str(word) for word in command], capture_output=True, **options)
    assert status is None or result.returncode == status, (command, result.stdout, result.stderr)
    return result


def tracenote(*arguments, **options):
    return run(TRACENOTE, *arguments, **options)


def capped(*arguments, memory=128 << 20, status=None):
    """Runs tracenote with little memory and CPU time, neither of which may run out."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    result = tracenote(*arguments, preexec_fn=cap, status=status)
    assert result.returncode in (0, 1, 2) and "out of memory" not in result.stderr, result
    return result


def light_form(parameters, every=1000):
    """Marks all but the first of these parameters, and then each `every`-th, as heavy."""
    return [
        pytest.param(each, marks=[pytest.mark.heavy] if index % every else [])
        for index, each in enumerate(parameters)
    ]


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def records(*arguments, status=0):
    """Every line of `format --json`, losses included."""
    return json_lines(tracenote("format", "--json", *arguments, status=status).stdout)


def texts(*arguments):
    return [record["text"] for record in records(*arguments) if record["type"] != "lost"]


def export_formats():
    """As the command lists them, so that a new one is tested too."""
    refusal = tracenote("export", "--to", "none", "-o", "-", "-", status=2).stderr
    return re.split(", | or ", re.search("takes (.*), not none", refusal)[1])


def milliseconds_between(earlier, later):
    return (int(later["time_ns"]) - int(earlier["time_ns"])) / 1e6


def info(path, status=0):
    return json.loads(tracenote("info", "--json", path, status=status).stdout)


def assert_accounted_for(summary):
    hits = sum(summary["counts"].values())
    assert hits == summary["records"] + summary["lost"] + summary["overwritten"], summary


def assert_ticks_are_whole(found):
    """Each load.tick record is intact, and no thread has one twice or out of order."""
    latest = {}
    for record in found:
        if record.get("name") == "tick":
            _, serial, triple = record["args"]
            assert triple == 3 * serial and serial > latest.get(record["tid"], -1), record
            latest[record["tid"]] = serial


def assert_has_keys_of(found, kept_path):
    """Later builds may add keys."""

    def as_in(old, ours):
        if isinstance(old, dict):
            return {key: as_in(old[key], ours[key]) for key in old}
        return [as_in(*pair) for pair in zip(old, ours, strict=True)] if isinstance(old, list) else ours

    kept = json_lines(kept_path.read_text())
    assert as_in(kept, found) == kept


def assert_one_line_error(result, *words):
    """The line names the cause and, after a semicolon, the next step."""
    assert result.returncode != 0
    assert result.stderr.count("\n") == 1 and "; " in result.stderr, result.stderr
    for word in words:
        assert str(word) in result.stderr


def wait_until(condition):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1 if IN_VM else 0.005)
    return value


class Stalled(Exception):
    """conftest.py starts the test again, until TIMEOUT."""


def assume(premise):
    """For what a test needs of the machine's timing, such as that a span which does nothing is quick."""
    if not premise:
        raise Stalled


@contextlib.contextmanager
def assume_within(milliseconds):
    start = time.monotonic()
    yield
    assume(time.monotonic() - start < milliseconds / 1000)


def fire_plugin_once_attached(tracer, puppet, value):
    """A semaphore goes up a moment before its program is attached, which `set` waits for."""
    wait_until(lambda: puppet.ask("plugin 0") == "1")
    tracer.set("what")
    assert puppet.ask(f"plugin {value}") == "1"


def process_state(pid):
    """The letter that ps would show, or None once the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def open_files(pid):
    """What each path in /proc/PID/fd names, less any that is closed meanwhile."""
    found = {}
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[path] = os.readlink(path)
    return found


def has_open(pid, path):
    return any(str(path) in name for name in open_files(pid).values())


def code_in_memory(pid, library):
    maps = Path(f"/proc/{pid}/maps").read_text()
    [(start, end)] = re.findall(rf"(\w+)-(\w+) r-xp .* {re.escape(str(library))}", maps)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))


def build_plain_probes(count, operands=""):
    """A program with the USDT probes many:p0, many:p1 and so on, which waits for its input to end."""
    source = f"""
        .macro probe
        1: nop
        .pushsection .note.stapsdt, "", "note"
        .4byte 8, 3f - 2f, 3
        .asciz "stapsdt"
        2: .8byte 1b, 0, 0
        .asciz "many", "p\\@", "{operands}"
        3: .balign 4
        .popsection
        .endm
        .rept {count}
        probe
        .endr
        .section .note.GNU-stack, "", "progbits"
    """
    Path("many.s").write_text(source)
    main = 'int main(void) { puts(""); fflush(stdout); getchar(); }'
    run("gcc", "many.s", "-include", "stdio.h", "-xc", "-", "-o", "many", input=main)
    return Path("many").resolve()


def private_memory(pid):
    """In KiB. The rings and the history are fixed mappings, and are not part of this."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


class Process:
    """A child whose standard output is read a line at a time."""

    def __init__(self, *command, **options):
        options.setdefault("stdout", subprocess.PIPE)
        self.popen = subprocess.Popen(
            [str(word) for word in command], stdin=subprocess.PIPE, bufsize=0, **options
        )
        self.pid = self.popen.pid
        self.unread = {}

    def line(self, stream=None):
        stream = stream or self.popen.stdout
        while b"\n" not in self.unread.setdefault(stream, b""):
            assert select.select([stream], [], [], TIMEOUT)[0], "no line came"
            more = os.read(stream.fileno(), 65536)
            assert more, f"it ended early, after {self.unread[stream]!r}"
            self.unread[stream] += more
        line, _, self.unread[stream] = self.unread[stream].partition(b"\n")
        return line.decode()

    def tell(self, command):
        self.popen.stdin.write(command.encode() + b"\n")

    def ask(self, command):
        """For the test programs, which answer each command with a line."""
        self.tell(command)
        return self.line()

    def signal(self, number):
        os.kill(self.pid, number)

    def finish(self, status=0):
        """Closes its input and waits. Returns the rest of its output and of its errors."""
        streams = (self.popen.stdout, self.popen.stderr)
        rest = self.popen.communicate(timeout=TIMEOUT)
        output, errors = (
            (self.unread.pop(stream, b"") + (more or b"")).decode()
            for stream, more in zip(streams, rest)
        )
        assert status is None or self.popen.returncode == status, (self.popen.returncode, errors)
        return output, errors


class Recorder:
    """A recorder that is controlled by name."""

    def __init__(self, name):
        self.name = name

    def command(self, command, *arguments, **options):
        return tracenote(command, "--name", self.name, *arguments, **options)

    def set(self, options, **keywords):
        return self.command("set", options, **keywords)

    def snap(self, *arguments):
        return Path(self.command("snap", *arguments).stdout.strip())

    def counts(self):
        return json.loads(self.command("counts", "--json").stdout)

    def status(self):
        return json.loads(self.command("status", "--json").stdout)

    def detach(self):
        self.command("detach")


class Tracer(Process, Recorder):
    """`tracenote attach` or `run`, in the foreground."""

    def __init__(self, name, *command, **options):
        options.setdefault("stderr", subprocess.PIPE)
        Process.__init__(self, *command, **options)
        Recorder.__init__(self, name)
        self.warnings = []

    def wait_for_message(self, words):
        """An earlier wait may have passed it: a slow attach warns before it says "attached"."""
        for line in self.warnings:
            if words in line:
                self.warnings.remove(line)
                return line
        while words not in (line := self.line(self.popen.stderr)):
            self.warnings.append(line)
        return line

    def pause(self):
        self.signal(signal.SIGSTOP)
        wait_until(lambda: process_state(self.pid) == "T")

    def unpause(self):
        self.signal(signal.SIGCONT)

    def interrupt(self, status=0):
        self.signal(signal.SIGINT)
        return self.finish(status)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.popen.wait(TIMEOUT)


class Lab:
    """Starts processes for one test, in its own folder, and ends what is left of them."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.others = []

    def keep(self, process):
        self.processes.append(process)
        return process

    def keep_pid(self, pid):
        """For a process that a child of ours started."""
        self.others.append(os.pidfd_open(pid))
        return pid

    def start(self, program="puppet", *arguments, **options):
        """Starts a test program, or any command, and waits for its first line."""
        path = PROGRAMS / program if (PROGRAMS / program).exists() else program
        process = self.keep(Process(path, *arguments, **options))
        process.greeting = process.line()
        return process

    def private_copy(self, program="puppet", name=None):
        """A file that nothing else runs, for probes that have no pid filter."""
        copy = self.folder / (name or Path(program).name)
        copy.write_bytes((PROGRAMS / program).read_bytes())
        copy.chmod(0o755)
        if FAST_PROGRAMS in (PROGRAMS / program).parents and not (self.folder / "libtracenote.so.0").exists():
            self.private_copy(BUILD / "libtracenote.so.0")
        return copy

    def private_app(self):
        """The same for `app` and its libtracenote. Returns a command that runs it."""
        self.private_copy(BUILD / "libtracenote.so.0")
        return ["env", f"LD_LIBRARY_PATH={self.folder}", self.private_copy("app")]

    def tracer(self, verb, *arguments, name=None, small=True, prefix=(), **options):
        name = name or f"recorder{len(self.processes)}"
        sizes = ["--history-max", "8m", "--ring-size", "2m"] if small else []
        return self.keep(
            Tracer(name, *prefix, TRACENOTE, verb, "--name", name, *sizes, *arguments, **options)
        )

    def attach(self, target, *arguments, **options):
        """Returns once the probes are live. `target` is a process, a pid, or a path for --exe."""
        who = (
            ["--exe", target]
            if isinstance(target, Path)
            else ["-p", getattr(target, "pid", target)]
        )
        tracer = self.tracer("attach", *who, *arguments, **options)
        tracer.wait_for_message("attached:")
        return tracer

    def launch(self, *arguments, **options):
        """`tracenote run` on a test program, whose input and output are then the tracer's."""
        tracer = self.tracer("run", *arguments, **options)
        tracer.greeting = tracer.line()
        return tracer

    def snaps(self):
        return sorted(self.folder.glob("Snap.*.tn"), key=lambda path: path.suffixes[-2])

    def close(self):
        for process in reversed(self.processes):
            process.popen.kill()
            process.popen.wait()
            for stream in (process.popen.stdin, process.popen.stdout, process.popen.stderr):
                if stream:
                    stream.close()
        while self.others:
            pidfd = self.others.pop()
            try:
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
            except ProcessLookupError:
                pass
            os.close(pidfd)
