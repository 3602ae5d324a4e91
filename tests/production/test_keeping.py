"""--snap-on, --keep-snaps, --on-snap, --cgroup and --unit."""

import ctypes
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import BUILD, PROGRAMS, assert_one_line_error, info, records, run, texts, tracenote, wait_until
from keyed import attach, steps

heavy = pytest.mark.heavy
ENDINGS = {"crash": signal.SIGABRT, "term": signal.SIGTERM, "failure": 3, "exit": 0}


def end(program, ending):
    how = ENDINGS[ending]
    program.signal(how) if isinstance(how, signal.Signals) else program.tell(f"0 quit {how}")
    program.popen.wait()


@heavy
@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ([], ["crash"]),
        (["--snap-on", "failure, term"], ["term", "failure"]),
        (["--snap-on", "exit"], ["failure", "exit"]),
        (["--snap-on", "none"], []),
    ],
)
def test_the_endings_that_are_named_get_a_snap(lab, flags, wanted):
    command = private_keyed(lab)
    tracer = lab.attach(command[-1], "-X", "maximal=all", *flags)
    for ending in ENDINGS:
        program = lab.start(*command)
        wait_until(lambda: steps(program, f"0 login {ending}") and ending in str(texts(tracer.snap("-o", "now.tn"))))
        end(program, ending)
        wait_until(lambda: not tracer.status()["processes"])
    tracer.interrupt()
    reasons = {"crash": "(SIGABRT)", "term": "(SIGTERM)", "failure": "with status 3", "exit": "with status 0"}
    for snap, ending in zip(lab.snaps(), wanted, strict=True):
        assert info(snap)["snap_reason"].endswith(reasons[ending])
        assert [each["text"] for each in records(snap) if "text" in each][-1] == f"{ending} on try 3"


def private_keyed(lab):
    lab.private_copy(BUILD / "libtracenote.so.0")
    return ["env", f"LD_LIBRARY_PATH={lab.folder}", lab.private_copy("keyed")]


def test_a_failure_is_kept_but_not_that_of_a_shell_command(lab):
    script = "/bin/false; echo '0 login a; 0 quit 1' | $0 $1 $2; exit 0"
    tracenote("run", "--follow", "--snap-on", "failure", "-X", "maximal=web", "sh", "-c", script, *private_keyed(lab))
    [snap] = lab.snaps()
    assert texts(snap) == ["a on try 3"]


@heavy
def test_retention_deletes_only_the_recorder_s_own_snaps(lab):
    program = lab.start("keyed")
    other, first = (lab.attach(program, "-X", "maximal=all", name=name) for name in ("other", "shop"))
    foreign, earlier = other.snap(), first.snap()
    first.interrupt()
    kept = [foreign, Path(shutil.copy(earlier, "Snap.saved.tn")), Path("Snap.1.2.3.4.tn"), Path("Snap.1.2.3.5.tn")]
    kept[2].write_text("no trace")
    kept[3].symlink_to(kept[1])
    tracer = lab.attach(program, "-X", "maximal=all", "--keep-snaps", 2, name="shop")
    kept.append(tracer.snap("-o", "named.tn"))
    kept += [tracer.snap() for _ in range(4)][-2:]
    assert {path.name for path in Path().glob("*.tn")} == {path.name for path in kept}


@heavy
def test_retention_by_size_keeps_at_least_the_newest(lab):
    program, tracer = attach(lab, "--keep-snaps", "10k")
    for _ in range(12):
        tracer.snap()
    sizes = [snap.stat().st_size for snap in lab.snaps()]
    assert 1 < len(sizes) < 12 and 10240 - 2 * sizes[0] < sum(sizes) <= 10240
    steps(program, "0 noise 20000")
    assert [tracer.snap()] == lab.snaps()


def write_script(text):
    Path("hook").write_text(f"#!/bin/sh\n{text}\n")
    Path("hook").chmod(0o755)


def test_the_command_gets_each_snap_in_turn_with_no_shell(lab):
    """The first waits at the pipe, so the rest queue up, and retention must spare them."""
    os.mkfifo("gate")
    write_script('mkdir busy; [ -e log ] || cat gate; test -s "$3" && echo "$1|$2|$3|$(nice)" >>log; rmdir busy')
    _, tracer = attach(lab, "--keep-snaps", 1, "--on-snap-timeout", "1h", "--on-snap", "./hook 'two words' $(id);*")
    snaps = [tracer.snap() for _ in range(3)]
    Path("gate").write_text("")
    assert "warning" not in tracer.interrupt()[1]
    assert Path("log").read_text().splitlines() == [f"two words|$(id);*|{snap}|0" for snap in snaps]
    assert lab.snaps() == snaps[-1:]


@heavy
def test_snaps_past_a_full_queue_do_not_push_out_those_in_it(lab):
    os.mkfifo("gate")
    write_script('[ -e log ] || cat gate; test -s "$1" && echo "$1" >>log')
    _, tracer = attach(lab, "--keep-snaps", 2, "--on-snap-timeout", "1h", "--on-snap", "./hook")
    snaps = [str(tracer.snap()) for _ in range(38)]
    assert len(lab.snaps()) == 35
    Path("gate").write_text("")
    assert tracer.interrupt()[1].count("is not run on") == 5
    assert Path("log").read_text().split() == snaps[:33]


@heavy
def test_a_command_that_fails_is_reported(lab):
    write_script("exit 4")
    _, tracer = attach(lab, "--on-snap", "./hook")
    tracer.snap()
    assert "with status 4" in tracer.wait_for_message("--on-snap command")


@heavy
def test_a_command_that_hangs_is_reported(lab):
    write_script("exec sleep 1000")
    program, tracer = attach(lab, "--on-snap", "./hook", "--on-snap-timeout", "1s")
    end(program, "crash")
    assert "timed out" in tracer.finish()[1]


@heavy
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--snap-on", "crash,oops"], "--snap-on takes"),
        (["--keep-snaps", "0"], "--keep-snaps takes"),
        (["--keep-snaps", "2x"], "--keep-snaps takes"),
        (["--on-snap", "echo 'a"], "not closed"),
        (["--on-snap", "./missing"], "cannot run"),
        (["--cgroup", "/tmp"], "not a cgroup"),
        (["--unit", "a/b"], "not a unit's name"),
        (["--unit", "a", "--cgroup", "b"], "give either"),
        (["--sn", "missing"], "cannot write snaps to missing"),
        (["--un"], "give either"),
    ],
)
def test_wrong_flags_are_refused_and_abbreviations_keep_their_meaning(flags, words):
    assert_one_line_error(tracenote("attach", *flags, status=None), words)


@pytest.fixture
def slice_(lab):
    """A cgroup of the test's own, in a hierarchy that is mounted if need be."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    root = next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)
    if not root:
        run("mount", "-t", "cgroup2", "none", root := Path("/sys/fs/cgroup"))
    (made := root / f"{lab.folder.name}.slice").mkdir()
    yield made
    lab.close()
    for folder, _, _ in os.walk(made, topdown=False):
        wait_until(lambda: not Path(folder, "cgroup.procs").read_text())
        os.rmdir(folder)


def start_in(lab, cgroup, *command):
    return lab.start("sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', cgroup, *command)


def attach_to(lab, *flags):
    tracer = lab.tracer("attach", *flags, "-X", "maximal=web")
    tracer.wait_for_message("attached:")
    return tracer


def pids_of(tracer):
    return {process["pid"] for process in tracer.status()["processes"]}


def logins(tracer):
    return [each["args"][0] for each in records(tracer.snap("-o", "now.tn")) if each.get("name") == "login"]


def test_a_cgroup_is_recorded_through_a_restart(lab, slice_):
    command, service = private_keyed(lab), slice_ / "shop"
    (service / "inner").mkdir(parents=True)
    first, outside = start_in(lab, service / "inner", *command), lab.start(*command)
    tracer = attach_to(lab, "--cgroup", service, "--snap-on", "term")
    steps(outside, "0 login outside")
    steps(first, "0 login first")
    end(first, "term")
    assert "SIGTERM" in tracer.wait_for_message("snap written")
    (service / "inner").rmdir()
    service.rmdir()
    tracer.pause()
    service.mkdir()
    steps(start_in(lab, service, *command), "0 login second")
    tracer.unpause()
    assert logins(tracer) == ["first", "second"]


@heavy
def test_a_lane_that_is_found_before_its_exec_is_not_taken_for_another_recorder_s(lab, slice_):
    command, tracer = private_keyed(lab), attach_to(lab, "--cgroup", slice_)
    for round_ in range(8):
        program = start_in(lab, slice_, *command)
        wait_until(lambda: steps(program, f"0 login {round_}") and str(round_) in logins(tracer))
        program.finish()
    assert "another recorder" not in str(records(tracer.snap()))


@heavy
def test_a_process_is_recorded_while_it_is_in_the_cgroup(lab, slice_):
    (slice_ / "shop").mkdir()
    program = lab.start(*private_keyed(lab))
    tracer = attach_to(lab, "--cgroup", f"/{slice_.name}/shop", "--snap-on", "exit")
    (slice_ / "shop/cgroup.procs").write_text(str(program.pid))
    wait_until(lambda: steps(program, "0 login in") and logins(tracer))
    (slice_ / "cgroup.procs").write_text(str(program.pid))
    wait_until(lambda: not pids_of(tracer))
    steps(program, "0 login out")
    assert set(logins(tracer)) == {"in"} and not lab.snaps()


@heavy
def test_a_child_that_is_cloned_into_the_cgroup_is_recorded(lab, slice_):
    """As systemd starts a service."""
    clone3, into_cgroup = 435, 1 << 33
    tracer, cgroup = attach_to(lab, "--cgroup", slice_), os.open(slice_, os.O_RDONLY)
    arguments = (ctypes.c_uint64 * 11)(into_cgroup, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, 0, 0, cgroup)
    child = ctypes.PyDLL(None).syscall(clone3, arguments, ctypes.c_size_t(ctypes.sizeof(arguments)))
    if not child:
        os.execvp("sleep", ["sleep", "1000"])
    lab.keep_pid(child)
    os.close(cgroup)
    wait_until(lambda: pids_of(tracer) == {child})


@heavy
def test_a_cgroup_covers_a_container(lab, slice_):
    """It has pids of its own, and a program that is nowhere in the tracer's file system."""
    Path("root").mkdir()
    library = BUILD / "libtracenote.so.0"
    script = f"mount -t tmpfs none root && cp {PROGRAMS}/keyed {library} root && LD_LIBRARY_PATH=root root/keyed"
    tracer = attach_to(lab, "--cgroup", slice_)
    program = start_in(lab, slice_, "unshare", "--mount", "--pid", "--kill-child", "sh", "-c", script)
    wait_until(lambda: steps(program, "0 login contained") and logins(tracer))


@heavy
def test_a_unit_is_found_in_any_slice_once_it_starts(lab, slice_):
    name, command = lab.folder.name, private_keyed(lab)
    tracer = attach_to(lab, "--unit", name)
    assert f"{name}.service is not running" in "".join(tracer.warnings)
    (unit := slice_ / f"{name}.service").mkdir()
    program = start_in(lab, unit, *command)
    wait_until(lambda: steps(program, "0 login late") and logins(tracer))
    assert pids_of(attach_to(lab, "--unit", f"{name}.service")) == {program.pid}


@heavy
def test_the_tracer_s_own_cgroup_is_refused(lab, slice_):
    script = 'echo 0 >"$0/cgroup.procs" && exec "$1" attach --cgroup "$0"'
    assert_one_line_error(run("sh", "-c", script, slice_, BUILD / "tracenote", status=1), "the tracer itself")
