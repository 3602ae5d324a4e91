"""Ways in which a traced process could keep the tracer waiting, and does not."""

import errno
import fcntl
import os
import shutil
from pathlib import Path

import pytest

from harness import (
    IN_VM,
    PROGRAMS,
    TRACENOTE,
    Process,
    Tracer,
    assert_accounted_for,
    assert_one_line_error,
    info,
    needs_host_tools,
    process_state,
    records,
    run,
    texts,
    tracenote,
    wait_until,
)
from stalling_fuse import StallingFuse

NOBODY = 65534
KEPT_WAITING = "the process could not be examined without a long wait"
in_vm = pytest.mark.skipif(not IN_VM, reason="it holds up the whole machine's kernel")


def gap_causes(trace):
    return [record["cause"] for record in records(trace) if record.get("gap_ns")]


def wait_for_plugin(tracer):
    wait_until(lambda: any(name.startswith("plugin") for name in tracer.counts()))


@pytest.fixture
def fuse(lab):
    """The tracer looks at the FUSE connections of the whole machine, so these tests take turns."""
    if not os.path.exists("/dev/fuse"):
        pytest.skip("this kernel has no FUSE")
    mounts = []

    def mount(user, program="plugins/plugin.so", name=None):
        contents = (PROGRAMS / program).read_bytes()
        mounts.append(StallingFuse(lab.folder / (name or f"fuse{user}"), contents, user))
        return mounts[-1]

    with open("/dev/fuse") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield mount
        for each in mounts:
            each.close()


def test_a_file_that_another_user_serves_is_not_waited_for(lab, fuse):
    witness, theirs, ours = lab.start("witness"), fuse(NOBODY), fuse(0)
    tracer = lab.attach(witness, "-o", "t.tn")
    tracer.pause()
    assert witness.ask(f"map {theirs.folder}/plugin.so") == "0"
    theirs.answers = False
    tracer.unpause()
    tracer.wait_for_message("another user's FUSE mount")
    # Or it might attach in time to record the plugin's constructor.
    tracer.pause()
    witness.ask(f"dlopen {ours.folder}/plugin.so")
    tracer.unpause()
    wait_for_plugin(tracer)
    witness.ask("hit net.2")
    tracer.interrupt()
    assert texts("t.tn") == ["read 1"]
    assert "a file could not be read, and is not traced" in gap_causes("t.tn")


@pytest.mark.heavy
@pytest.mark.kernel_way  # the loader cannot search a run path on this server
def test_a_program_that_runs_from_a_stalled_server_holds_up_no_command(lab, fuse):
    theirs = fuse(NOBODY, "puppet")
    path = theirs.folder / "puppet"
    stranger = lab.start("env", path)
    theirs.answers = False
    assert_one_line_error(tracenote("attach", "-p", stranger.pid, status=1), path, "FUSE")
    lab.attach(lab.private_copy()).interrupt()


def test_a_page_that_an_unprivileged_process_withholds_is_unreadable(lab):
    witness = lab.start(lab.private_copy("witness"), user="nobody")
    tracer = lab.attach(witness, "-o", "t.tn")
    answer = int(witness.ask("missing-page"))
    if answer == -errno.EBADF:
        pytest.skip("this kernel has no userfaultfd")
    tracer.interrupt()
    assert answer == 0 and texts("t.tn") == ["(unreadable)"]


def start_on_overlay(lab, layer, as_root):
    """A witness that sees `layer` in the folder "merged", as a container would."""
    for name in ("empty", "merged"):
        Path(name).mkdir(exist_ok=True)
    script = f"mount -t overlay -o lowerdir={layer}:empty none merged && exec $0"
    command = ["unshare", "-m" if as_root else "-Urm", "sh", "-c"]
    if run(*command, script, "true", status=None).returncode:
        pytest.skip("this host allows no such overlay")
    return lab.start("env", *command, script, PROGRAMS / "witness")


@pytest.mark.heavy
def test_an_overlay_that_may_hide_a_server_is_not_touched(lab, fuse):
    os.mkdir("plain")
    shutil.copy(PROGRAMS / "plugins/plugin.so", "plain")
    rootless, rootful = (start_on_overlay(lab, "plain", as_root) for as_root in (False, True))
    for each in (rootless, rootful):
        assert each.ask("map merged/plugin.so") == "0"
    # An earlier test's connection lasts until its processes have ended.
    wait_until(lambda: "plugin." in tracenote("list", "-p", rootless.pid, status=None).stdout)
    fuse(NOBODY)
    assert "plugin." in tracenote("list", "-p", rootful.pid).stdout
    for command in (["list"], ["attach"], ["query", "-e", "usdt:net:read {}"]):
        refusal = tracenote(*command, "-p", rootless.pid, status=1)
        assert_one_line_error(refusal, "plugin.so", "overlay", "TRACENOTE_TRUST_FUSE=1")
    trusting = {**os.environ, "TRACENOTE_TRUST_FUSE": "1"}
    assert "plugin." in tracenote("list", "-p", rootless.pid, env=trusting).stdout


@pytest.mark.heavy
def test_a_debug_file_behind_a_stalled_server_is_done_without(lab, fuse):
    program, theirs = lab.private_copy("witness"), fuse(NOBODY, name=".debug")
    Path("lost.debug").touch()
    run("objcopy", "--strip-debug", "--add-gnu-debuglink=lost.debug", program)
    os.remove("lost.debug")
    witness = lab.start(program)
    theirs.answers = False
    tracer = lab.attach(
        witness, "-o", "t.tn", "-X", "maximal=net,trigger=tpnid{net.read,stacktrace}"
    )
    witness.ask("hit net.2")
    tracer.interrupt()
    assert theirs.withheld and texts("t.tn") == ["read 1"]


@pytest.fixture
def xfs(lab):
    folder = lab.folder / "xfs"
    folder.mkdir()
    run("truncate", "-s", "300m", "xfs.image")
    run("/sbin/mkfs.xfs", "xfs.image")
    if run("mount", "-o", "loop", "xfs.image", folder, status=None).returncode:
        pytest.skip("this host cannot mount XFS from a file")
    os.remove("xfs.image")
    yield folder
    run("umount", "--lazy", folder)


@needs_host_tools
def test_a_file_that_is_locked_by_a_stuck_writer_is_read(lab, xfs, fuse):
    """On XFS, read waits for a write, which here waits for the page that it is to write."""
    witness, theirs = lab.start("witness"), fuse(NOBODY)
    plugin = shutil.copy(PROGRAMS / "plugins/plugin.so", xfs)
    expected = tracenote("list", plugin).stdout
    assert witness.ask(f"keep-open {theirs.folder}/file") == "0"
    theirs.answers = False
    witness.tell(f"append-kept {plugin}")
    wait_until(lambda: theirs.withheld)
    reader = lab.keep(Process("cat", plugin))
    wait_until(lambda: process_state(reader.pid) == "D")
    assert lab.keep(Process(TRACENOTE, "list", plugin)).finish()[0] == expected


def map_from_stalled_server(tracer, witness, server):
    """Root's server is trusted, so this stands for any wait that cannot be foreseen."""
    tracer.pause()
    assert witness.ask(f"map {server.folder}/file") == "0"
    server.answers = False
    tracer.unpause()
    tracer.wait_for_message("cannot be examined without a long wait")


@pytest.mark.heavy
def test_a_process_that_cannot_be_looked_at_is_set_aside(lab, fuse):
    witness, theirs = lab.start("witness"), fuse(0)
    tracer = lab.attach(witness, "-o", "t.tn")
    map_from_stalled_server(tracer, witness, theirs)
    witness.ask("hit net.2")
    snap = tracer.snap()
    assert texts(snap) == ["read 1"] and KEPT_WAITING in gap_causes(snap)
    tracer.set("count=db")
    assert_one_line_error(tracenote("list", "-p", witness.pid, status=1), "without a long wait")
    theirs.answers = True
    wait_for_plugin(tracer)
    witness.ask("hit net.2")
    tracer.interrupt()
    assert texts("t.tn") == ["read 1", "read 2"]
    assert_accounted_for(info("t.tn"))


@pytest.mark.heavy
def test_a_tracer_ends_while_its_process_still_holds_it_up(lab, fuse):
    witness, theirs = lab.start("witness"), fuse(0)
    tracer = lab.attach(witness, "-o", "t.tn")
    map_from_stalled_server(tracer, witness, theirs)
    tracer.interrupt()
    assert info("t.tn")["complete"] and gap_causes("t.tn").count(KEPT_WAITING) == 2


@in_vm
def test_a_hit_that_is_stuck_on_a_page_holds_up_nothing(lab):
    witness = lab.start("witness")
    tracer = lab.attach(witness, "-o", "t.tn", "-X", "maximal={net.read,text.one,db}")
    # On Linux 6.1 a stuck hit keeps a buffer that every uprobe on its CPU needs.
    first, *_, last = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(witness.pid, {first})
    assert witness.ask("missing-page even-for-the-kernel") == "0"
    os.sched_setaffinity(witness.pid, {last})
    witness.ask("hit net.2")
    assert texts(tracer.snap()) == ["read 1"]
    tracer.set("none=db")
    tracer.detach()
    summary = info("t.tn")
    assert (summary["complete"], summary["records"], summary["gaps"]) == (True, 1, 1)
    assert_accounted_for(summary)
    assert "stuck in a tracepoint" in tracer.finish()[1]
    witness.ask("give-page")
    wait_until(lambda: witness.ask("enabled") == "0")


@pytest.mark.heavy
@in_vm
def test_a_process_that_keeps_its_memory_locked_holds_up_nothing(lab, fuse):
    witness, theirs = lab.start("witness"), fuse(NOBODY)
    tracer = lab.attach(witness, "-o", "t.tn", "-X", "maximal=net.read")
    witness.ask("hit net.2")
    assert witness.ask(f"keep-open {theirs.folder}/file") == "0"
    theirs.answers = False
    witness.tell("lock-memory")
    wait_until(lambda: theirs.withheld and process_state(witness.pid) == "D")
    changes = [
        lab.keep(Tracer(None, TRACENOTE, "set", "--name", tracer.name, options))
        for options in ("maximal=db", "maximal=text")
    ]
    wait_until(lambda: len(tracer.status()["selected"]) > 1)
    assert texts(tracer.snap()) == ["read 1"]
    tracer.interrupt()
    errors = [change.finish(1)[1] for change in changes]
    assert any("the kernel is waiting" in each for each in errors), errors
    assert info("t.tn")["complete"] and texts("t.tn") == ["read 1"]
    theirs.answers = True
    assert witness.line() == "0"
    wait_until(lambda: witness.ask("enabled") == "0")
