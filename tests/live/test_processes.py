"""Processes that fork, exec, load libraries and hide, under `attach`."""

import ctypes
import os
import shutil
import signal
import struct
import subprocess
import time

import pytest

from harness import (
    PROGRAMS,
    ROOT,
    TRACENOTE,
    Process,
    assert_one_line_error,
    build_plain_probes,
    code_in_memory,
    fire_plugin_once_attached,
    has_open,
    info,
    light_form,
    process_state,
    records,
    run,
    texts,
    tracenote,
    wait_until,
)

PUPPET = PROGRAMS / "puppet"


def hits(path):
    return [(r["pid"], r["text"]) for r in records(path) if r["type"] != "lost"]


@pytest.mark.heavy
def test_a_forked_child_is_left_out_and_that_is_said(lab):
    puppet = lab.start()
    child = lab.keep_pid(int(puppet.ask("spawn pause")))
    tracer = lab.attach(puppet, "-o", "t.tn")
    puppet.ask("each fork hit net.2;hit db.2")
    tracer.interrupt()
    assert hits("t.tn") == [(puppet.pid, "sync 1")]
    assert any("--follow" in line and str(child) in line for line in tracer.warnings)


def test_follow_takes_in_children_old_and_new_and_nobody_else(lab):
    program = lab.private_copy()
    puppet, stranger = lab.start(program), lab.start(program)
    old = lab.keep_pid(int(puppet.ask("spawn each pause;hit net.2")))
    wait_until(lambda: process_state(old) == "S")
    tracer = lab.attach(puppet, "--follow", "-o", "t.tn", "-X", "maximal={net,db}")
    stranger.ask("each hit net.2;fork hit net.2")
    new = [int(puppet.ask("fork hit db.2")) for _ in range(50)]
    os.kill(old, signal.SIGUSR1)
    wait_until(lambda: tracer.counts()["net.read"])
    assert hits(tracer.snap()) == [(pid, "sync 1") for pid in new] + [(old, "read 1")]
    puppet.finish()
    tracer.finish()
    assert len(hits("t.tn")) == 51 and info("t.tn")["gaps"] == 0


@pytest.mark.heavy
def test_a_child_that_crashes_is_snapped_and_the_rest_go_on(lab):
    puppet = lab.start(lab.private_copy())
    tracer = lab.attach(puppet, "--follow", "-X", "maximal=db,trigger=tpnid{net.2,snap}")
    puppet.ask("hit net.2 net.2 net.2")
    child = int(puppet.ask(f"fork each hit db.0;raise {signal.SIGSEGV:d}"))
    [summary] = wait_until(
        lambda: [s for s in map(info, lab.snaps()) if "died" in s["snap_reason"]]
    )
    # It was not held back with the triggers' storm.
    assert summary["snap_reason"] == f"process {child} died of signal 11 (SIGSEGV)"
    assert [(span["pid"], span["name"]) for span in summary["open_spans"]] == [(child, "db.query")]
    assert tracenote("counts", "-p", puppet.pid).stdout == tracer.command("counts").stdout


def test_exe_covers_every_process_that_runs_the_file(lab):
    program, twin = lab.private_copy(), lab.private_copy(name="twin")
    early = lab.start(program)
    tracer = lab.attach(program, "-o", "t.tn", "-X", "maximal=net")
    early.ask("hit net.2")
    child = int(early.ask("fork hit net.3"))
    late = lab.keep(Process(program, "hit net.0"))
    late.finish()
    run(twin, "hit net.2")
    early.ask(f"exec {twin}")
    early.ask("hit net.2")
    tracer.interrupt()
    assert hits("t.tn") == [(early.pid, "read 1"), (child, "timeout 2"), (late.pid, "open 1")]


def test_a_library_is_picked_up_and_the_gap_marked(lab):
    plugin = lab.private_copy("plugins/plugin.so")
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal=plugin")
    assert any("no component plugin" in line for line in tracer.warnings)
    puppet.ask(f"dlopen {plugin}")
    fire_plugin_once_attached(tracer, puppet, 1)
    puppet.ask(f"each dlclose;dlopen {plugin};plugin 2")
    tracer.interrupt()
    found = records("t.tn")
    [gap] = [record for record in found if record["type"] == "lost"]
    assert gap["count"] == 0 and gap["gap_ns"] > 0 and gap["pid"] == puppet.pid
    assert texts("t.tn")[-3:] == ["work 1", "loaded", "work 2"]


@pytest.mark.heavy
def test_a_library_that_came_and_went_between_two_looks_is_a_gap(lab):
    plugin = lab.private_copy("plugins/plugin.so")
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal=plugin")
    tracer.pause()
    puppet.ask(f"each dlopen {plugin};dlclose")
    tracer.unpause()
    wait_until(lambda: tracer.status()["gaps"])
    tracer.interrupt()
    assert [(r["pid"], r["count"]) for r in records("t.tn")] == [(puppet.pid, 0)]


@pytest.mark.heavy
def test_a_process_that_ends_while_its_new_library_is_read_has_a_gap(lab):
    """Reading so many notes takes long enough for the process to end before the link is made."""
    build_plain_probes(100000)
    run("gcc", "-shared", "many.s", "-o", "many.so")
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal=many.p1")
    puppet.ask("dlopen ./many.so")
    wait_until(lambda: has_open(tracer.pid, "many.so"))
    tracer.pause()
    puppet.finish()
    tracer.unpause()
    tracer.finish(None)
    assert {(r["pid"], r["count"]) for r in records("t.tn")} == {(puppet.pid, 0)}


@pytest.mark.heavy
def test_each_process_that_loaded_a_library_before_it_was_attached_has_a_gap(lab):
    plugin = lab.private_copy("plugins/plugin.so")
    puppet = lab.start(lab.private_copy())
    tracer = lab.attach(puppet, "--follow", "-o", "t.tn", "-X", "maximal=plugin")
    tracer.pause()
    children = [lab.keep_pid(int(puppet.ask(f"spawn each dlopen {plugin};pause"))) for _ in "ab"]
    for child in children:
        wait_until(lambda: str(plugin) in open(f"/proc/{child}/maps").read())
        wait_until(lambda: process_state(child) == "S")
    tracer.unpause()
    wait_until(lambda: tracer.status()["gaps"] >= 2)
    tracer.interrupt()
    assert sorted(record["pid"] for record in records("t.tn")) == sorted(children)


@pytest.mark.heavy
def test_a_query_gives_way_to_the_writer_of_a_file_that_it_names(lab):
    plugin = lab.private_copy("plugins/plugin.so")
    script = f"usdt:{plugin}:plugin:work {{ @ = count(); }}"
    query = lab.keep(Process(TRACENOTE, "query", "-e", script, stderr=subprocess.PIPE))
    assert query.line().startswith("Attaching")
    shutil.copyfile(PROGRAMS / "plugins/successor.so", plugin)
    puppet = lab.start()
    puppet.ask(f"dlopen {plugin}")
    assert code_in_memory(puppet.pid, plugin) in plugin.read_bytes()
    query.signal(signal.SIGINT)
    assert "is being overwritten" in query.finish()[1]


def test_a_library_that_is_overwritten_is_not_probed_at_its_old_offsets(lab):
    plugin = lab.private_copy("plugins/plugin.so")
    puppet = lab.start()
    puppet.ask(f"dlopen {plugin}")
    tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal=plugin")
    puppet.ask("each plugin 1;dlclose")
    shutil.copyfile(PROGRAMS / "plugins/successor.so", plugin)
    # Were the old probes still attached, nothing could take them off before the new code ran.
    tracer.pause()
    assert puppet.ask(f"each dlopen {plugin};plugin 2") == "0"
    assert code_in_memory(puppet.pid, plugin) in plugin.read_bytes()
    tracer.unpause()
    fire_plugin_once_attached(tracer, puppet, 2)
    tracer.interrupt()
    assert texts("t.tn") == ["work 1", "new work 2"]


@pytest.mark.parametrize("how", ["exec", "on 1 exec"])
def test_recording_goes_on_after_an_exec(lab, how):
    first, second = lab.private_copy(), lab.private_copy(name="second")
    puppet = lab.start(first)
    tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal=net")
    puppet.ask("hit net.2")
    puppet.ask(f"{how} {second}")
    wait_until(lambda: tracer.status()["gaps"] and puppet.ask("enabled") == "100")
    puppet.ask("hit net.3")
    tracer.interrupt()
    assert hits("t.tn") == [(puppet.pid, "read 1"), (puppet.pid, "timeout 1")]


@pytest.mark.parametrize("disabled", light_form(["", "multi-link"]))
@pytest.mark.parametrize("exits_first", [True, False])
def test_a_main_thread_that_has_exited(lab, monkeypatch, exits_first, disabled):
    monkeypatch.setenv("TRACENOTE_DISABLE", disabled)
    plugin = lab.private_copy("plugins/plugin.so")
    puppet = lab.start(lab.private_copy())
    if not exits_first:
        tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal={net.2,plugin.work}")
    puppet.ask("leader-exit")
    wait_until(lambda: process_state(puppet.pid) == "Z")
    if exits_first:
        tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal={net.2,plugin.work}")
    puppet.ask(f"dlopen {plugin}")
    fire_plugin_once_attached(tracer, puppet, 1)
    puppet.ask("hit net.2")
    puppet.finish()
    tracer.finish()
    assert hits("t.tn") == [(puppet.pid, "work 1"), (puppet.pid, "read 1")]


def assert_can_be_recorded(lab, puppet, pid, **options):
    assert "net.read" in tracenote("list", "-p", pid).stdout
    tracer = lab.attach(pid, "-o", "t.tn", "-X", "maximal=net.2", **options)
    script = "usdt:net:read { @[pid] = sum(args.n); }"
    query = lab.keep(Process(TRACENOTE, "query", "-p", pid, "-e", script))
    assert query.line().startswith("Attaching")
    puppet.ask("hit net.2")
    query.signal(signal.SIGINT)
    assert query.finish()[0].split() == [f"@[{pid}]:", "1"]
    tracer.interrupt()
    assert [(r["pid"], r["tid"], r["text"]) for r in records("t.tn")] == [(pid, pid, "read 1")]


def only_child(process):
    return int(run("pgrep", "-P", process.pid).stdout)


@pytest.mark.heavy
def test_a_binary_that_was_replaced(lab):
    program = lab.private_copy()
    puppet = lab.start(program)
    program.unlink()
    shutil.copy("/bin/true", program)
    assert_can_be_recorded(lab, puppet, puppet.pid)


def test_a_memfd(lab):
    fd = os.memfd_create("puppet")
    os.write(fd, PUPPET.read_bytes())
    puppet = lab.start(f"/proc/self/fd/{fd}", pass_fds=[fd])
    os.close(fd)
    assert_can_be_recorded(lab, puppet, puppet.pid)


def test_a_container_on_overlayfs(lab):
    lab.private_copy()
    script = (
        "mkdir box && mount -t tmpfs none box && cd box && mkdir low up work root && "
        "cp ../puppet low && mount -t overlay none -o lowerdir=low,upperdir=up,workdir=work root"
        " && exec root/puppet"
    )
    puppet = lab.start("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script)
    assert puppet.greeting == "1"
    assert_can_be_recorded(lab, puppet, only_child(puppet))


def test_a_tracer_in_a_namespace_of_its_own_with_the_target_further_in(lab):
    inner = [
        "unshare",
        "--pid",
        "--fork",
        lab.private_copy(),
        "each hit net.2;fork hit db.2;exit 0",
    ]
    run(
        "unshare",
        "--pid",
        "--fork",
        "--mount-proc",
        TRACENOTE,
        "run",
        "--follow",
        "-o",
        "t.tn",
        *inner,
    )
    known = {process["pid"] for process in info("t.tn")["processes"]}
    found = hits("t.tn")
    assert [text for _, text in found] == ["read 1", "sync 2"]
    assert len(dict(found)) == 2 and all(2 < pid < 100 and pid in known for pid, _ in found)


def test_a_pid_that_is_used_again_is_not_traced(lab):
    program = lab.private_copy()
    script = f"""
        mkfifo in; {program} <in >answers & parent=$!
        exec 3>in; until [ -s answers ]; do :; done
        {TRACENOTE} attach -p $parent --follow --background --name r -o t.tn -X maximal=db || exit
        echo 'fork hit db.2' >&3; until [ $(wc -l <answers) = 2 ]; do :; done
        child=$(tail -n 1 answers)
        echo $((child - 1)) >/proc/sys/kernel/ns_last_pid
        {program} 'hit db.0' & wait $!; echo $child $!
        {TRACENOTE} detach --name r"""
    first, second = run(
        "unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script
    ).stdout.split()
    assert first == second and hits("t.tn") == [(int(first), "sync 1")]


@pytest.mark.heavy
def test_bad_targets(lab):
    gone = subprocess.Popen(["true"])
    gone.wait()
    assert_one_line_error(tracenote("attach", "-p", gone.pid, status=1), "no process", gone.pid)
    plain = lab.start("sh", "-c", "echo; read line")
    assert_one_line_error(tracenote("attach", "-p", plain.pid, status=1), "has no tracepoints")
    puppet = lab.start()
    thread = puppet.ask("on 1 tid")
    assert_one_line_error(tracenote("attach", "-p", thread, status=1), f"-p {puppet.pid}")
    assert_one_line_error(tracenote("attach", "--exe", "absent", status=1), "absent")
    assert_one_line_error(
        tracenote("attach", "-p", puppet.pid, "-o", "no/t.tn", status=1), "no/t.tn"
    )
    assert list((lab.folder / "runtime").iterdir()) == [] and puppet.ask("enabled") == "0"


@pytest.mark.heavy
def test_a_later_note_version_is_refused_before_anything_is_attached(lab):
    program = lab.private_copy()
    note = b"tracenote\0\0\0"
    program.write_bytes(program.read_bytes().replace(note + b"\1\0\0\0", note + b"\2\0\0\0"))
    assert_one_line_error(tracenote("attach", "-p", lab.start(program).pid, status=1), "upgrade")
    refused = tracenote("run", program, status=1)
    assert_one_line_error(refused, "version 2")
    assert refused.stdout == ""


def unprivileged(lab, capabilities=None):
    """The start of a command line that runs as nobody, who may use the runtime directory."""
    (lab.folder / "runtime").mkdir(exist_ok=True)
    shutil.chown(lab.folder / "runtime", "nobody")
    shutil.chown(lab.folder, "nobody")
    granted = (
        [f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"] if capabilities else []
    )
    return ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", *granted]


@pytest.mark.heavy
@pytest.mark.kernel_way
def test_no_privilege(lab):
    command = shutil.copy(TRACENOTE, lab.folder)
    program = lab.private_copy()
    own, roots = lab.start(*unprivileged(lab), program), lab.start()
    assert_one_line_error(
        run(*unprivileged(lab), command, "attach", "-p", own.pid, status=1), "root"
    )
    assert_one_line_error(
        run(*unprivileged(lab), command, "attach", "-p", roots.pid, status=1), "root"
    )
    assert_one_line_error(run(*unprivileged(lab), command, "run", program, status=1), "CAP_BPF")
    assert "does not work" in run(*unprivileged(lab), command, "doctor", status=1).stdout


def test_capabilities_are_enough_where_the_kernel_allows(lab):
    command = shutil.copy(TRACENOTE, lab.folder)
    capable = unprivileged(lab, "+bpf,+perfmon")
    result = run(
        *capable, command, "run", "-o", "t.tn", lab.private_copy(), "hit net.2", status=None
    )
    if "uprobe_multi link for each file" in tracenote("doctor").stdout or result.returncode == 0:
        assert result.returncode == 0 and texts("t.tn") == ["read 1"], result.stderr
        assert "without CAP_SYS_PTRACE" in run(*capable, command, "doctor").stdout
    else:
        assert_one_line_error(result, "more than CAP_BPF and CAP_PERFMON")


@pytest.mark.heavy
def test_a_program_that_came_and_went_unseen_is_a_gap(lab):
    puppet, brief = lab.start(lab.private_copy()), lab.private_copy(name="brief")
    tracer = lab.attach(puppet, "--follow", "-o", "t.tn", "-X", "maximal=net")
    tracer.pause()
    child = int(puppet.ask(f"fork exec {brief} tid"))
    tracer.unpause()
    wait_until(lambda: tracer.status()["gaps"])
    tracer.interrupt()
    assert [(r["pid"], r["count"], r["gap_ns"] > 0) for r in records("t.tn")] == [(child, 0, True)]


@pytest.mark.heavy
def test_exe_moves_on_to_a_rebuilt_file(lab):
    program = lab.private_copy()
    tracer = lab.attach(program, "-o", "t.tn", "-X", "maximal=net")
    lab.private_copy(name="new").rename(program)
    wait_until(lambda: tracer.status()["gaps"])
    puppet = lab.start(program)
    puppet.ask("hit net.2")
    tracer.interrupt()
    assert hits("t.tn") == [(puppet.pid, "read 1")]


@pytest.mark.heavy
def test_a_brief_process_records_its_librarys_hit_or_leaves_a_gap(lab):
    program, plugin = lab.private_copy(), lab.private_copy("plugins/plugin.so")
    tracer = lab.attach(program, "-X", "maximal=plugin", "-o", "t.tn")
    began = time.time_ns()
    brief = lab.keep(Process(program, "exit 0", env={"LD_PRELOAD": str(plugin)}))
    brief.finish()
    ended = time.time_ns()
    wait_until(lambda: tracer.counts().get("plugin.loaded") or tracer.status()["gaps"])
    tracer.interrupt()
    gaps = [
        (int(each["time_ns"]) - each["gap_ns"], int(each["time_ns"]))
        for each in records("t.tn")
        if each["type"] == "lost" and each["pid"] in (brief.pid, None)
    ]
    assert texts("t.tn") == ["loaded"] or any(start < ended and end > began for start, end in gaps)


def test_a_tracer_under_a_seccomp_filter_that_forbids_the_uprobe_call():
    def install_filter():
        load_number, jump_if_equal, give, kill, allow = 0x20, 0x15, 0x06, 0x80000000, 0x7FFF0000
        steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, 336), (give, 0, 0, kill)]
        steps.append((give, 0, 0, allow))
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        set_seccomp, filter_mode = 22, 2
        assert ctypes.CDLL(None).prctl(set_seccomp, filter_mode, program) == 0

    tracenote("run", "-o", "t.tn", PUPPET, "hit net.2", preexec_fn=install_filter)
    assert texts("t.tn") == ["read 1"]


@pytest.mark.heavy
def test_a_child_that_shares_its_parents_memory_is_another_process():
    source = """#include <tracenote.h>
        #include <unistd.h>
        int main(void) {
            if (vfork() == 0) { TN_EVENT(a, b, "child"); _exit(0); }
            TN_EVENT(a, b, "parent");
        }"""
    run("gcc", "-I", ROOT / "include", "-xc", "-", "-o", "program", input=source)
    for flags, expected in ([], ["parent"]), (["--follow"], ["child", "parent"]):
        tracenote("run", "-o", "t.tn", *flags, "./program")
        asked = tracenote(
            "query", "-q", "-c", "./program", *flags, "-e", "usdt:a:b { print(text) }"
        )
        assert texts("t.tn") == asked.stdout.split() == expected
