"""A program that keeps its own history, because of TRACENOTE_OPTIONS."""

import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import (
    BUILD,
    ROOT,
    assert_accounted_for,
    assert_one_line_error,
    assert_ticks_are_whole,
    info,
    records,
    run,
    texts,
    tracenote,
    wait_until,
)
from lanes import LANES, NO_RSEQ, PLUGIN

EVERY_HIT = "hit net.0 net.1 net.2 net.3 net.4 net.5 db.0 db.1 db.2"


def start(lab, options, *wrapper, path=LANES, **keywords):
    return lab.start(*wrapper, "env", f"TRACENOTE_OPTIONS={options}", path, **keywords)


def snap(pid, *flags):
    return tracenote("snap", "-p", pid, *flags).stdout.strip()


@pytest.mark.parametrize("wrapper", [[], pytest.param(NO_RSEQ, marks=pytest.mark.heavy)], ids=["rseq", "locks"])
def test_snap_reads_it_from_the_start(lab, wrapper):
    before = time.time_ns()
    program = start(lab, "maximal=all, count=db, maxstringlength=2, buffers=256k", *wrapper)
    program.ask(f"each hit net.2;on 0 say 616263;dlopen {PLUGIN};plugin 3;dlclose")
    found = records(snap(program.pid))
    assert [(each["thread"], each["text"]) for each in found] == [
        *(("lanes", "read 1"), ("worker-0", "ab..."), ("lanes", "loaded"), ("lanes", "work 3"))
    ]
    assert before < int(found[0]["time_ns"]) < int(found[-1]["time_ns"]) < time.time_ns()
    program.ask("flood 2 30000")
    summary = info(path := snap(program.pid))
    assert_accounted_for(summary)
    assert summary["counts"]["load.tick"] == 60000 and summary["overwritten"] and not summary["lost"]
    assert_ticks_are_whole(records(path))
    program.ask("each take-ms 300;hit net.2")
    assert texts(snap(program.pid, "--last", "299ms")) in (["read 2"], [])


@pytest.mark.heavy
def test_a_snap_during_a_flood_is_whole(lab):
    program = start(lab, "maximal=load")
    program.ask("spin 1")
    for _ in range(3):
        summary = info(path := wait_until(lambda: info(path := snap(program.pid))["records"] and path))
        assert_accounted_for(summary)
        assert_ticks_are_whole(records(path))


@pytest.mark.heavy
def test_a_child_has_its_own_and_a_recorder_leaves_it_alone(lab):
    program = start(lab, "maximal=net")
    program.ask("hit net.2")
    child = lab.keep_pid(int(program.ask("spawn each hit net.2;pause")))
    wait_until(lambda: "pause" in Path(f"/proc/{child}/wchan").read_text())
    tracer = lab.attach(program, "-X", "maximal=net")
    program.ask("hit net.3")
    assert texts(tracer.snap()) == ["timeout 2"]
    tracer.interrupt()
    assert (texts(snap(program.pid)), texts(snap(child))) == (["read 1", "timeout 2"], ["read 2"])


@pytest.mark.heavy
def test_it_selects_as_a_tracer_does(lab):
    chance = random.Random(1)
    items = "all net db DB net.call net.c* *.read net.?ead all{level2} net{l1} all{io} net{entry;exit} all{exception}"
    items = [*items.split(), "db.query__exit", "net:tunnel", "all(event)", "*{L5}"]

    def selection():
        option = chance.choice(["maximal", "maximal", "minimal", "none"])
        signs = [""] if option == "none" else ["", "", "!"]
        chosen = [chance.choice(signs) + chance.choice(items) for _ in range(chance.randint(1, 3))]
        return f"{option}={chosen[0]}" if len(chosen) == 1 else f"{option}={{{','.join(chosen)}}}"

    traced = lab.start(LANES)
    tracer = lab.attach(traced, "-X", "none")
    for _ in range(40):
        options = ",".join(selection() for _ in range(chance.randint(1, 3)))
        options = f"minimal=db.sync,{options}"  # so that there is no default selection
        tracer.set(f"none,{options}")
        selected = tracer.status()["selected"]
        expected = {name: "maximal" in to for name, to in selected.items() if name[:2] in ("ne", "db")}
        program = start(lab, options)
        program.ask(EVERY_HIT)
        kept = records(snap(program.pid))
        found = {f"{each['component']}.{each['name']}": "???" not in each["text"] for each in kept}
        assert found == expected, options
        program.finish()


@pytest.mark.heavy
@pytest.mark.parametrize(
    "options",
    ["output=x.tn", "maximal=net.3", "maximal={net", "buffers=lots", "maxstringlength=5000", "print=all", "x" * 2000],
    ids=lambda options: options[:20],
)
def test_a_bad_value_is_named_and_ignored(options):
    result = run("env", f"TRACENOTE_OPTIONS=maximal=all,{options}", LANES, "enabled")
    assert result.stderr.count("\n") == 1 and "TRACENOTE_OPTIONS is ignored" in result.stderr and "; " in result.stderr
    assert not os.listdir()


@pytest.mark.heavy
def test_it_is_ignored_in_a_setuid_program(lab):
    source = '#include <tracenote.h>\nint main(void) { TN_EVENT(a, b, ""); return TN_ENABLED(a, b); }'
    if os.statvfs(".").f_flag & os.ST_NOSUID:
        pytest.skip("this folder is mounted nosuid")
    Path("a.c").write_text(source)
    run("gcc", "-DTN_FAST", "-static", "-I", ROOT / "include", "a.c", BUILD / "libtracenote.a")
    run("env", "TRACENOTE_OPTIONS=maximal=all", "./a.out", status=1)
    shutil.chown("a.out", "nobody")
    os.chmod("a.out", 0o4755)
    run("env", "TRACENOTE_OPTIONS=maximal=all", "./a.out", status=0)


def dump_core(lab, program):
    """By the kernel where it writes cores here, and otherwise by gdb."""
    is_allowed = resource.getrlimit(resource.RLIMIT_CORE)[1] == resource.RLIM_INFINITY
    if not is_allowed or Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core":
        run("gcore", "-o", "core", program.pid)
    else:
        run("prlimit", "--pid", program.pid, "--core=unlimited:unlimited")
    program.signal(signal.SIGSEGV)
    program.finish(None)
    [core] = lab.folder.glob("core*")
    return core


def test_recover_reads_it_from_a_core_dump(lab):
    path = lab.private_copy(LANES)
    before = time.time_ns()
    program = start(lab, "maximal=all,buffers=256k", path=path)
    program.ask("each tick 20000;take-ms 30;say 6c617374")
    after = time.time_ns()
    core = dump_core(lab, program)
    tracenote("recover", "--core", core, "-o", "t.tn")
    last, summary = records("t.tn")[-1], info("t.tn")
    assert (last["text"], last["pid"], last["thread"]) == ("last", program.pid, "lanes")
    assert before + 30000000 < int(last["time_ns"]) < after and summary["counts"]["load.tick"] == 20000
    assert_accounted_for(summary)
    path.unlink()
    assert "is gone or has changed" in tracenote("recover", "--core", core, "-o", "t.tn").stderr
    assert info("t.tn")["lost"]
    os.truncate(core, 20000)
    assert_one_line_error(tracenote("recover", "--core", core, status=1), "cut short")
    assert_one_line_error(tracenote("recover", "--core", LANES, status=1), "not a core dump")


@pytest.mark.heavy
def test_it_has_the_default_selection_and_says_if_nothing_is_selected(lab):
    sized, misspelt = start(lab, "buffers=4m,none=net.timeout"), start(lab, "maximal=nte")
    sized.ask("hit net.2 net.3")
    assert texts(snap(sized.pid)) == ["read 1"]
    assert "selects none of its tracepoints" in tracenote("snap", "-p", misspelt.pid).stderr
