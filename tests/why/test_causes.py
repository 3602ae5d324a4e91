"""Each kind of cause is found, with the time that the program itself measured."""

import itertools
import os
import random
import re
import signal
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import PROGRAMS, assume, process_state, texts, tracenote, wait_until
from incidents import (
    AMOUNT,
    about_blocked,
    first_blocking,
    functions,
    kernel_records,
    limited,
    line_in,
    line_of,
    plant,
    planted,
    requests,
    start,
    why,
)


class Case(NamedTuple):
    kind: str
    function: str
    detail: str | None
    by: tuple = ()  # the thread, span and role of each culprit in turn


REBUILD = ("rebuild", "lab.reindex", "holder")
SERVER = ("server", "lab.answer", "waker")
BLOCKING = {
    "lock": Case("lock", "reserve", None, (REBUILD,)),
    "chain": Case("lock", "reserve", None, (("auditor", "lab.audit", "holder"), ("pricer", "lab.reprice", "holder"))),
    "convoy": Case("lock", "reserve", None, (REBUILD,)),
    "flock": Case("lock", "lock_guard", r"/.*/tracenote-test-\w+/guard", (("owner", None, "waker"),)),
    "file": Case("file", "open_ledger", "ledger"),
    "network": Case("network", "fetch", r"127\.0\.0\.1:\d+", (SERVER,)),
    "pipe": Case("pipe", "fetch", "read", (SERVER,)),
    "poll": Case("poll", "poll_one", r"127\.0\.0\.1:\d+", (SERVER,)),
    "sleep": Case("sleep", "nap", "clock_nanosleep"),
    "fault": Case("fault", "look_up", None, (("pager", None, "waker"),)),
    "child": Case("child", "reap", "wait4"),
    "stopped": Case("stopped", "stop_self", None),
}


def largest(causes, kind):
    return next(cause for cause in causes if cause["kind"] == kind)


def assert_comes_first(subject, cause, truth):
    """Unless the kernel says that the machine was so busy that something else took longer."""
    assert cause is subject["causes"][0] or max(truth.running, truth.runnable) + truth.stolen > 0.9 * cause["ns"]


def check_blocking(name, subject, whole, truth):
    case, cause = BLOCKING[name], first_blocking(subject["causes"])
    # Schedstat leaves out the time that a wake-up takes to reach another CPU, which is long if its host stalls that.
    on_its_way = subject["runnable_ns"] - whole.runnable
    assume(cause["ns"] == about_blocked(truth) or cause["ns"] + on_its_way != about_blocked(truth))
    assert (cause["kind"], cause["ns"]) == (case.kind, about_blocked(truth))
    assert_comes_first(subject, cause, whole)
    assert functions(cause["stack"])[0] == case.function
    assert functions(cause["stack"])[-2:] == ["serve", "main"] and cause["stack"][-1]["function"] == "_start"
    assert re.fullmatch(case.detail, cause["detail"]) if case.detail else cause["detail"] is None
    for expected in case.by:
        assert (cause["by"]["thread"], cause["by"]["name"], cause["by"]["role"]) == expected
        cause = first_blocking(cause["by"]["causes"])
    if case.by:
        assert cause["kind"] == "sleep" and "nap" in functions(cause["stack"])


def check_cpu(subject, whole):
    [cause] = [each for each in subject["causes"] if each["kind"] == "cpu"]
    assert cause["ns"] == whole.about(whole.elapsed - whole.runnable)
    assert_comes_first(subject, cause, whole._replace(running=0))
    assert functions(cause["stack"])[-3:] == ["price", "serve", "main"]


def check_runqueue(subject, whole):
    cause = subject["causes"][0]
    assert (cause["kind"], cause["ns"]) == ("runqueue", whole.about(whole.runnable))


def check(name, subject, whole, truth):
    if name in BLOCKING:
        check_blocking(name, subject, whole, truth)
    else:
        {"cpu": check_cpu, "runqueue": check_runqueue}[name](subject, whole)


EVERY = [*BLOCKING, "cpu", "runqueue"]


@pytest.mark.heavy
@pytest.mark.parametrize("name", EVERY)
def test_a_planted_cause(lab, name):
    program, tracer = start(lab, "--why")
    for _ in range(3):
        plant(program, "sleep 0")
    truths = plant(program, f"{name} {AMOUNT}")
    subject = requests(tracer.snap())[f"{name} {AMOUNT}"]
    assert subject["duration_ns"] == truths[0].about(truths[0].elapsed) and not subject["open"]
    assert subject["median_ns"] < subject["duration_ns"] and subject["unknown_ns"] == 0
    check(name, subject, *truths)


@pytest.mark.parametrize("in_container", [False, True], ids=["host", "container"])
def test_every_cause_in_one_recording(lab, in_container):
    """In a container, the tracer and the program both see other numbers than the kernel's."""
    names = ["chain", "network", "cpu", "runqueue"] if in_container else EVERY
    jail = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"] * in_container
    tracer = lab.launch("--why", "-o", "t.tn", PROGRAMS / "incidents", prefix=jail)
    truths = {name: plant(tracer, f"{name} {AMOUNT}") for name in names}
    tracer.finish()
    found = requests("t.tn")
    for name in names:
        assert found[f"{name} {AMOUNT}"]["pid"] == int(tracer.greeting)
        check(name, found[f"{name} {AMOUNT}"], *truths[name])


def retry(attempt, first_amount):
    """Until it gives something true. Each attempt has its own amount, which tells its span from the others."""
    amounts = itertools.count(first_amount)
    return wait_until(lambda: attempt(next(amounts)))


def test_a_holder_is_followed_when_threads_outnumber_their_slots(lab):
    """WATCH_SLOT_COUNT is 256, so the threads that start after these have their entries in the map."""
    program, tracer = start(lab, "--why")
    plant(program, "idlers 600")

    def explain_with_stack(amount):
        """The idlers' stacks can fill the ring, and the tracer then reads those first."""
        truths = plant(program, line := f"lock {amount}")
        subject = requests(tracer.snap())[line]
        return first_blocking(subject["causes"])["stack"] and (subject, *truths)

    check("lock", *retry(explain_with_stack, AMOUNT))


def is_caused_by(cause, thread):
    """A wait has no rival if the kernel skipped the hook for the switch that ended it."""
    return cause["by"] and cause["by"]["thread"] == thread


def test_the_task_that_took_the_cpu_is_named(lab):
    """On a busy machine another task may really take more than the hog, so this tries until none does."""
    program, tracer = start(lab, "--why")

    def find_hog(amount):
        plant(program, line := f"runqueue {amount}")
        cause = requests(tracer.snap())[line]["causes"][0]
        return is_caused_by(cause, "hog") and cause["by"]

    hog = retry(find_hog, AMOUNT)
    # It is not traced, so there is nothing of it but its name and its pid.
    assert (hog["tid"], hog["causes"]) == (None, []) and hog["pid"] not in (None, program.pid)


def test_one_of_many_rivals_is_given_only_its_own_time(lab):
    """Seven threads have equal shares of the CPU, while the eighth waits. It tries until no stranger has more.

    The program has a high priority, so it is stopped between attempts to leave other tests the CPU.
    """
    program, tracer = start(lab, "--why")
    os.setpriority(os.PRIO_PROCESS, program.pid, -10)
    plant(program, "crowd 0")

    def find_spinner(amount):
        program.signal(signal.SIGCONT)
        plant(program, line := f"cpu {amount}")
        program.signal(signal.SIGSTOP)
        cause = largest(requests(snap := tracer.snap())[line]["causes"], "runqueue")
        return is_caused_by(cause, "spinner") and (line, cause, snap)

    line, cause, snap = retry(find_spinner, AMOUNT // 4)
    assert 0 < cause["by"]["ns"] < cause["ns"] / 4
    assert {each["kind"] for each in cause["by"]["causes"]} <= {"cpu"}
    text = tracenote("why", "--slowest", 100, snap).stdout
    assert re.search(f'"{line}" took .*\n.*(spinner .* and others|many tasks) had the CPU', text)


@pytest.mark.heavy
def test_a_condition_is_not_called_a_lock(lab):
    program, tracer = start(lab, "--why")
    plant(program, f"condition {AMOUNT}")
    assert "waited for a condition in wait_for_condition" in tracenote("why", tracer.snap()).stdout


def test_a_mutex_in_a_container_names_its_holder_as_the_host_numbers_it(lab):
    jail = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    program = lab.start(*jail, PROGRAMS / "incidents")
    pid = int(Path(f"/proc/{program.pid}/task/{program.pid}/children").read_text())
    tracer = lab.attach(pid, "--why")
    truths = plant(program, f"lock {AMOUNT}")
    plant(program, "deadlock; sleep 100")
    snap = tracer.snap()
    check("lock", requests(snap)[f"lock {AMOUNT}"], *truths)
    [deadlock] = why(snap)
    assert {each["waits_for"] for each in deadlock["threads"]} < {int(tid) for tid in os.listdir(f"/proc/{pid}/task")}


@pytest.mark.heavy
def test_the_line_the_peer_and_the_holders_span_are_exact(lab):
    program, tracer = start(lab, "--why")
    plant(program, f"lock {AMOUNT}; network {AMOUNT // 2}")
    snap = tracer.snap()
    lock, network = (largest(planted(snap)["causes"], kind) for kind in ("lock", "network"))
    assert line_in(lock["stack"], "reserve") == line_of("reserve")
    assert line_in(network["stack"], "fetch") == line_of("fetch")
    assert network["detail"] == f"127.0.0.1:{texts(snap, '--only', 'lab.port')[0]}"
    assert (lock["by"]["pid"], lock["by"]["text"]) == (program.pid, "shelf 3")
    assert re.search(
        rf"ms +\d+%  waited for a lock in reserve \(incidents.c:{line_of('reserve')}\) < serve \(.*\n"
        rf' {{17}}held by rebuild \({lock["by"]["tid"]}\), in lab.reindex "shelf 3", which\n'
        r"( {17}.*\n)* {17}[\d.]+ ms  slept in clock_nanosleep < nap ",
        tracenote("why", snap).stdout,
    )


@pytest.mark.heavy
def test_major_faults_name_their_line_and_file_though_each_is_short(lab):
    Path("table").write_bytes(os.urandom(4000 * 4096))
    program, tracer = start(lab, "--why")
    _, truth = plant(program, "disk 4000")
    if truth.blocked < 20e6:
        pytest.skip("this folder is not on a disk")
    # A fault that has to wait twice has no file for the first wait, which is then a small cause of its own.
    cause = largest(planted(tracer.snap())["causes"], "fault")
    assert (cause["detail"], line_in(cause["stack"], "look_up")) == (str(lab.folder / "table"), line_of("look_up"))
    # The kernel's CPU clock and schedstat each place a wake-up differently, by microseconds.
    assert cause["ns"] == truth.about(truth.blocked, 4000 * 15e3)
    assert cause["count"] > 100


@pytest.mark.heavy
def test_a_sleep_is_still_a_sleep_after_a_stop(lab):
    program, tracer = start(lab, "--why")
    program.tell("sleep 600000")
    wait_until(lambda: "nanosleep" in Path(f"/proc/{program.pid}/wchan").read_text())
    program.signal(signal.SIGSTOP)
    wait_until(lambda: process_state(program.pid) == "T")
    program.signal(signal.SIGCONT)
    wait_until(lambda: process_state(program.pid) == "S")
    [state] = kernel_records(tracer.snap(), "state")
    assert (state["call"], state["kind"]) == ("restart_syscall", "sleep")


@pytest.mark.heavy
def test_a_stack_goes_through_clone(lab):
    program, tracer = start(lab, "-X", "waits=1us")
    plant(program, "shell")
    waits = [each for each in kernel_records(tracer.snap(), "wait") if each["kind"] == "child"]
    assert waits and all(functions(each["stack"])[:2] == ["run_shell", "serve"] for each in waits)


@pytest.mark.heavy
def test_a_sample_in_the_vdso_unwinds(lab):
    program, tracer = start(lab, "-X", "waits,samples=500")
    plant(program, f"clock {AMOUNT}")
    [cause] = [each for each in planted(tracer.snap())["causes"] if each["kind"] == "cpu"]
    assert all(functions(place["stack"])[-2:] == ["serve", "main"] for place in cause["samples"])
    lines = tracenote("export", "--to", "folded", "--profile", "cpu", "-o", "-", tracer.snap()).stdout
    assert "watch_clock;read_clock;clock_gettime;" in lines and "incomplete" not in lines


def read_throttled(group):
    """In ns."""
    found = dict(line.split() for line in (group / "cpu.stat").read_text().splitlines())
    return int(found.get("throttled_time") or 1000 * int(found["throttled_usec"]))


def test_a_cgroups_limit_is_told_from_a_busy_cpu(lab):
    """On a busy machine the CPU may really hold it up more, so this tries until the kernel blames the limit."""
    program, tracer = start(lab, "--why")
    version_1 = {"cpu.cfs_period_us": "100000", "cpu.cfs_quota_us": "10000"}

    def run_throttled(amount):
        before = read_throttled(group)
        whole, _ = plant(program, line := f"cpu {amount}")
        return read_throttled(group) - before > 0.8 * whole.runnable and (whole, requests(tracer.snap())[line])

    with limited(program, "cpu", version_1, {"cpu.max": "10000 100000"}) as group:
        whole, subject = retry(run_throttled, 100)
    assert (subject["causes"][0]["kind"], subject["causes"][0]["by"]) == ("throttled", None)
    assert subject["runnable_ns"] == whole.about(subject["duration_ns"] - whole.running)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(3))
def test_a_mix_of_causes_agrees_with_schedstat(lab, seed):
    chance = random.Random(seed)
    names = chance.sample(["lock", "network", "pipe", "sleep", "fault", "child", "file"], 4)
    steps = [f"{name} {chance.randint(60, 200)}" for name in [*names, "cpu"]]
    chance.shuffle(steps)
    program, tracer = start(lab, "--why")
    whole, *truths = plant(program, "; ".join(steps))
    [subject] = requests(tracer.snap()).values()
    for key in ("running", "runnable", "blocked"):
        assert subject[f"{key}_ns"] == pytest.approx(getattr(whole, key), abs=0.05 * whole.elapsed + whole.stolen)
    for step, truth in zip(steps, truths):
        if case := BLOCKING.get(step.split()[0]):
            assert largest(subject["causes"], case.kind)["ns"] == about_blocked(truth)


@pytest.mark.heavy
def test_a_healthy_span_gets_no_invented_cause(lab):
    """The thread waits for its input between the spans, and others wait during them."""
    program, tracer = start(lab, "--why")
    plant(program, "idlers 3; lock 20")
    for _ in range(30):
        plant(program, "cpu 1")
    healthy = [each for each in why(tracer.snap(), "--slowest", 100) if each["text"] == "cpu 1"]
    assert len(healthy) == 30 and not any(each["blocked_ns"] or each["unknown_ns"] for each in healthy)
    assert {cause["kind"] for each in healthy for cause in each["causes"]} <= {"cpu", "runqueue"}
