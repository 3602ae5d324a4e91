"""Changing a running recorder, and the socket that it is done through."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest

from harness import (
    IN_VM,
    TRACENOTE,
    Process,
    Recorder,
    assert_accounted_for,
    assert_one_line_error,
    info,
    json_lines,
    light_form,
    process_state,
    records,
    run,
    texts,
    tracenote,
    wait_until,
)


def test_the_background_story(lab):
    puppet = lab.start()
    # It returns, so it has let go of our pipes.
    tracenote("attach", "-p", puppet.pid, "--background", "-o", "t.tn")
    recorder = Recorder(str(puppet.pid))
    tracer = lab.keep_pid(recorder.status()["tracer_pid"])
    puppet.ask("hit net.2 net.5")
    assert json.loads(tracenote("counts", "-p", puppet.pid, "--json").stdout)["net.read"] == 1
    tracenote("detach", "-p", puppet.pid)
    assert texts("t.tn") == ["read 1"] and puppet.ask("enabled") == "0"
    assert tracenote("status").stdout == ""
    wait_until(lambda: process_state(tracer) in (None, "Z"))
    assert_one_line_error(
        tracenote("attach", "-p", puppet.pid, "--background", "-o", "no/t", status=1), "no/t"
    )


@pytest.mark.heavy
def test_what_is_not_selected_is_not_attached(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "count=net.read")
    for options, enabled in [
        ("count=db", "110"),
        ("count=!net", "10"),
        ("none", "0"),
        ("trigger=tpnid{load.tick,resume}", "1"),
        ("trigger=!tpnid{load.tick}", "0"),
    ]:
        tracer.set(options)
        assert puppet.ask("enabled") == enabled, options


@pytest.mark.parametrize("disabled", light_form(["", "multi-link"]))
def test_changing_one_tracepoint_neither_drops_nor_doubles_another(lab, monkeypatch, disabled):
    monkeypatch.setenv("TRACENOTE_DISABLE", disabled)
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "count=load.tick")
    puppet.ask("spin 3")
    for _ in range(2 if IN_VM else 8):
        tracer.set("count=load.tock")
        tracer.set("none=load.tock")
    hits = int(puppet.ask("stop"))
    counts = tracer.counts()
    assert counts["load.tick"] == hits and 0 < counts["load.tock"] < hits


@pytest.mark.heavy
def test_each_destination_gets_its_own(lab):
    puppet = lab.start()
    tracer = lab.attach(
        puppet,
        "-o",
        "t.tn",
        "-X",
        "exception.output=e.tn",
        "-X",
        "minimal=net.0-3,maximal=net.1,print=net.2,exception=net.3,count=db,external=db.2",
    )
    tail = lab.keep(Process(TRACENOTE, "tail", "--name", tracer.name, "--json"))
    wait_until(lambda: tracer.status()["listeners"])
    puppet.ask("hit net.0 net.1 net.2 net.3 db.0 db.2")
    assert json.loads(tail.line())["text"] == "sync 6"
    snap = tracer.snap()
    output, errors = tracer.interrupt()
    assert tail.finish() == ("", "")
    assert [(r["text"], r["args"]) for r in records("t.tn")] == [
        ("open ???", None),
        ("done 2", [2]),
        ("read ???", None),
        ("timeout ???", None),
    ]
    assert texts(snap) == ["open ???", "done 2", "read ???", "timeout 4"]
    assert texts("e.tn") == ["timeout 4"]
    assert output.count("\n") == 1 and output.endswith("- read 3\n")
    assert re.search(r"db.query__entry +1\n", errors) and info("t.tn")["counts"]["db.sync"] == 1


def test_suspending_everyone_is_a_flag_and_a_thread_a_count(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "maximal=net")
    worker = puppet.ask("on 1 tid")
    steps = [
        (["suspend"], ""),
        (["suspend"], ""),
        (["resume"], "mw"),
        (["suspend", "--tid", worker], "m"),
        (["suspend", "--tid", worker], "m"),
        (["resume", "--tid", worker], "m"),
        (["resume", "--tid", worker], "mw"),
        (["set", "suspend"], ""),
        (["set", "resume"], "mw"),
    ]
    for command, _ in steps:
        tracer.command(*command)
        puppet.ask("each hit net.2;on 1 hit net.3")
    expected = [
        f"{'read' if who == 'm' else 'timeout'} {2 * step + 1 + (who == 'w')}"
        for step, (_, traced) in enumerate(steps)
        for who in traced
    ]
    snap = tracer.snap()
    assert texts(snap) == expected
    assert_accounted_for(info(snap))
    assert_one_line_error(tracer.command("suspend", "--tid", os.getpid(), status=1), "not a thread")


@pytest.mark.heavy
def test_a_count_set_later_is_for_new_threads_only(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "maximal=net")
    puppet.ask("on 1 tid")
    tracer.set("resumecount=1")
    puppet.ask("each on 1 hit net.2;on 2 hit net.3")
    assert texts(tracer.snap()) == ["read 1"]


@pytest.mark.heavy
def test_counts_in_each_form(lab):
    puppet = lab.start()
    cpu = max(os.sched_getaffinity(0))
    os.sched_setaffinity(puppet.pid, {cpu})
    tracer = lab.attach(puppet, "-X", "count={net.read,db.sync}")
    puppet.ask("hit net.2 net.2 net.3")
    assert tracer.counts() == {"net.read": 2, "db.sync": 0}
    per_cpu = json.loads(tracer.command("counts", "--per-cpu", "--json").stdout)["net.read"]
    assert per_cpu[cpu] == sum(per_cpu) == 2
    assert re.search(rf"net.read +2 .*cpu{cpu}=2", tracer.command("counts", "--per-cpu").stdout)
    assert (
        f'tracenote_hits_total{{recorder="{tracer.name}",component="net",name="read"}} 2\n'
        in tracer.command("counts", "--prometheus").stdout
    )


@pytest.mark.heavy
def test_status_what_and_warnings(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "maximal=net.read,trigger=tpnid{net.2,resume,1}")
    puppet.ask("on 1 hit net.2 net.2 net.2")
    status = tracer.status()
    assert status["selected"] == {"net.read": ["maximal", "trigger"]}
    assert status["triggers"] == [{"trigger": "tpnid{net.2,resume,1}", "fired": 2}]
    assert status["destinations"]["history"] == {"records": 3, "lost": 0, "overwritten": 0}
    [thread] = status["threads"]
    assert thread["thread"] == "worker-1" and 0 < thread["history_seconds"] < 600
    assert re.search(r"worker-1: [0-9.]+ seconds of history", tracenote("status").stdout)
    assert tracer.set("none,count=db,what").stdout.splitlines() == [
        "Trace engine configuration",
        "-" * 26,
        "-Xtrace:none",
        "-Xtrace:count=db",
        "-Xtrace:what",
        "-" * 26,
    ]
    assert "did you mean net?" in tracer.set("print=nte").stderr


@pytest.mark.heavy
def test_two_recorders_on_one_process(lab):
    puppet = lab.start()
    one, two = lab.attach(puppet, "-X", "count=net"), lab.attach(puppet, "-X", "count=net.2")
    assert_one_line_error(
        tracenote("attach", "-p", puppet.pid, "--name", one.name, status=1), "--name"
    )
    assert_one_line_error(tracenote("snap", "-p", puppet.pid, status=1), one.name, two.name)
    assert [s["name"] for s in json_lines(tracenote("status", "--json").stdout)] == [
        one.name,
        two.name,
    ]
    puppet.ask("hit net.2")
    assert one.counts()["net.read"] == 1
    one.detach()
    puppet.ask("hit net.2")
    assert two.counts() == {"net.read": 2}


def connect(lab, tracer):
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(lab.folder / "runtime" / tracer.name / "control"))
    return client


@pytest.mark.heavy
def test_clients_that_hang_or_babble_delay_nobody(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "count=net.2")
    idle = [connect(lab, tracer) for _ in range(300)]
    idle[-1].send(b"\x20\x00")
    for nonsense in (
        b"\xff" * 64,
        b"\x01\x00\x00\x00\x01",
        b"\x08\x00\x00\x00\x01\x63\0\0\0\0\0\0",
    ):
        with connect(lab, tracer) as client:
            client.send(nonsense)
            assert b"does not understand" in client.recv(4096)
    puppet.ask("hit net.2")
    assert tracer.counts() == {"net.read": 1}
    tracer.interrupt()
    for client in idle:
        client.close()


@pytest.mark.heavy
def test_a_stalled_tail_loses_only_its_own_lines_and_is_told(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal=load,external=load", small=False)
    with open("lines", "w") as lines:
        tail = lab.keep(Process(TRACENOTE, "tail", "--name", tracer.name, "--json", stdout=lines))
    wait_until(lambda: tracer.status()["listeners"])
    tail.signal(signal.SIGSTOP)
    puppet.ask("tick 100000")
    assert tracer.status()["destinations"]["output"] == {
        "records": 100000,
        "lost": 0,
        "overwritten": 0,
    }
    tail.signal(signal.SIGCONT)
    wait_until(lambda: "reader too slow" in (lab.folder / "lines").read_text())
    tracer.interrupt()
    tail.finish()
    seen = json_lines((lab.folder / "lines").read_text())
    assert sum(line.get("count", 1) for line in seen) == 100000
    assert {line["cause"] for line in seen if "cause" in line} == {"reader too slow"}


@pytest.mark.heavy
def test_a_tail_is_told_when_its_recorder_dies(lab):
    tracer = lab.attach(lab.start(), "-X", "count=net.2")
    tail = lab.keep(Process(TRACENOTE, "tail", "--name", tracer.name, stderr=subprocess.PIPE))
    assert f"`tracenote set --name {tracer.name} external=all`" in tail.line(tail.popen.stderr)
    tracer.kill()
    assert "ended before" in tail.finish(1)[1]


@pytest.mark.heavy
def test_another_user_is_turned_away(lab):
    tracer = lab.attach(lab.start(), "-X", "count=net.2")
    command = shutil.copy(TRACENOTE, lab.folder)
    runtime_dir = lab.folder / "runtime" / tracer.name
    assert {path.stat().st_mode & 0o077 for path in [runtime_dir.parent, runtime_dir, *runtime_dir.iterdir()]} == {0}
    assert_one_line_error(
        run(command, "detach", "--name", tracer.name, user="nobody", status=1), "root"
    )
    # Even if the modes were wrong.
    for path in (runtime_dir.parent, runtime_dir, runtime_dir / "control"):
        path.chmod(0o1777)
    assert_one_line_error(
        run(command, "detach", "--name", tracer.name, user="nobody", status=1), "no permission"
    )
    assert tracer.status()["state"] == "running"


@pytest.mark.heavy
def test_many_clients_at_once_under_load(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal=load.tick", "--ring-size", "64k")
    puppet.ask("spin 2")
    commands = [
        ["set", "maximal=load.tock"],
        ["snap"],
        ["suspend"],
        ["set", "none=load.tock"],
        ["resume"],
        ["snap"],
    ]
    clients = [
        lab.keep(Process(TRACENOTE, command[0], "--name", tracer.name, *command[1:]))
        for command in commands * 2
    ]
    for client in clients:
        client.finish()
    tracer.interrupt()
    assert len(lab.snaps()) == 4
    for path in ["t.tn", *lab.snaps()]:
        assert_accounted_for(info(path))


@pytest.mark.heavy
def test_a_file_that_is_being_written_is_not_taken_over(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn")
    puppet.ask("hit net.2")
    assert_one_line_error(tracer.command("snap", "-o", "t.tn", status=1), "being written")
    second = ["attach", "-p", puppet.pid, "-o"]
    assert_one_line_error(tracenote(*second, "t.tn", status=1), "being written")
    os.mkfifo("pipe")
    assert_one_line_error(tracenote(*second, "pipe", status=1), "nothing is reading")
    tracer.interrupt()
    assert texts("t.tn") == ["read 1"]


@pytest.mark.heavy
def test_tail_and_format_can_show_threads_as_ps_does(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal=net")
    flags = ["--thread-names", "--decimal-tids"]
    tail = lab.keep(Process(TRACENOTE, "tail", "--name", tracer.name, *flags, stderr=subprocess.PIPE))
    assert "nothing goes to tail yet" in tail.line(tail.popen.stderr)
    tracer.set("external=net")
    shown = rf"\*{puppet.ask('on 1 tid')} +worker-1 +net\.2 "
    puppet.ask("on 1 hit net.2")
    assert re.search(shown, tail.line())
    tracer.interrupt()
    assert re.search(shown, tracenote("format", *flags, "t.tn").stdout)
