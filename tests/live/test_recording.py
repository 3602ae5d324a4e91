"""From a running process to a trace that reads back."""

import json
import os
import random
import re
import resource
import subprocess
import time

import pytest

from harness import (
    BUILD,
    PROGRAMS,
    TRACENOTE,
    Process,
    assert_accounted_for,
    assume,
    info,
    light_form,
    records,
    run,
    texts,
    tracenote,
    wait_until,
)

FALLBACKS = ["", "multi-link", "long-nop"]


def ticks_by_thread(path):
    """How many ticks each flooding thread has in a trace. Checks that they are all in order."""
    following, last_time = {}, b""
    with subprocess.Popen([TRACENOTE, "format", path], stdout=subprocess.PIPE) as reader:
        for line in reader.stdout:
            if b" tick " in line:
                when, *_, thread, index, triple = line.split()
                assert when > last_time or last_time.startswith(b"23:59")
                assert int(index) == following.get(thread, 0) and int(triple) == 3 * int(index)
                following[thread], last_time = int(index) + 1, when
    assert reader.returncode == 0
    return list(following.values())


@pytest.mark.parametrize("disabled", light_form(FALLBACKS))
def test_a_record_has_every_field(lab, monkeypatch, disabled):
    monkeypatch.setenv("TRACENOTE_DISABLE", disabled)
    puppet = lab.start()
    puppet.ask("hit net.2")
    tid = int(puppet.ask("on 1 tid"))
    cpu = max(os.sched_getaffinity(0))
    os.sched_setaffinity(tid, {cpu})
    tracer = lab.attach(puppet, "-o", "t.tn")
    before = time.time_ns()
    puppet.ask("on 1 hit net.2 net.5")
    after = time.time_ns()
    tracer.interrupt()

    [record] = records("t.tn")
    when = int(record.pop("time_ns"))
    assert before - 10**6 < when < after + 10**6
    assert record.pop("time") == time.strftime(
        f"%Y-%m-%dT%H:%M:%S.{when % 10**9:09}Z", time.gmtime(when // 10**9)
    )
    assert record == {
        "pid": puppet.pid,
        "tid": tid,
        "thread": "worker-1",
        "cpu": cpu,
        "component": "net",
        "container": None,
        "id": 2,
        "name": "read",
        "type": "event",
        "level": 3,
        "groups": ["io"],
        "template": "read %d",
        "args": [2],
        "text": "read 2",
    }
    summary = info("t.tn")
    assert summary["complete"] and summary["counts"]["net.read"] == 1
    assert "net.write" not in summary["counts"], "level 6 is not in the default selection"
    assert summary["processes"] == [{"pid": puppet.pid, "command": str(PROGRAMS / "puppet")}]
    assert puppet.ask("enabled") == "0"
    assert os.stat("t.tn").st_mode & 0o777 == 0o600


@pytest.mark.heavy
@pytest.mark.unsanitized
@pytest.mark.kernel_way  # the lane takes hits faster than any file
def test_two_million_records_at_full_speed_with_default_settings(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn", small=False)
    assert puppet.ask("flood 4 500000") == "2000000"
    tracer.interrupt()
    summary = info("t.tn")
    assert summary["records"] + summary["lost"] == summary["counts"]["load.tick"] == 2000000
    # Any ring fills while its reader is kept from the CPU, so one run without a loss is enough.
    assume(not summary["lost"])
    assert ticks_by_thread("t.tn") == [500000] * 4


@pytest.mark.parametrize("verb", light_form(["attach", "run"]))
def test_a_stopped_tracer_blocks_nobody_and_counts_what_it_lost(lab, verb):
    options = ["--ring-size", "64k", "-o", "t.tn", "-X", "maximal=load,print=load.tick,count=net"]
    if verb == "run":
        puppet = tracer = lab.launch(*options, PROGRAMS / "puppet")
    else:
        puppet = lab.start()
        tracer = lab.attach(puppet, *options)
    tracer.pause()
    assert puppet.ask("flood 4 5000") == "20000"
    puppet.ask("each raise 10;hit net.2")
    tracer.unpause()
    puppet.tell("exit 0")
    printed = "".join(tracer.finish())

    summary = info("t.tn")
    assert summary["lost"] > 0 and summary["records"] + summary["lost"] == 20001
    assert summary["counts"]["load.tick"] == 20000 and summary["counts"]["net.read"] == 1
    losses = [record for record in records("t.tn") if record["type"] == "lost"]
    assert sum(loss["count"] for loss in losses) == summary["lost"]
    assert {loss["cause"] for loss in losses} == {"ring full"}
    assert printed.count(" tick ") + sum(map(int, re.findall(r"\* lost (\d+)", printed))) == 20000


@pytest.mark.heavy
def test_a_trace_reads_the_same_with_the_binary_gone(lab):
    program = lab.private_copy()
    tracenote("run", "-o", "t.tn", program, "hit net.0 db.2 net.1")
    before = [tracenote("format", "t.tn", *flags).stdout for flags in ([], ["--json"])]
    program.unlink()
    assert before == [tracenote("format", "t.tn", *flags).stdout for flags in ([], ["--json"])]
    assert texts("t.tn") == ["open 1", "sync 2", "done 3"]


def test_odd_strings_can_be_told_apart():
    tracenote("run", "-o", "t.tn", PROGRAMS / "puppet", "odd-strings")
    found = [(r["args"], r.get("arg_status"), r["text"]) for r in records("t.tn")]
    assert found == [
        ([None, "", None, "cold"], ["null", "ok", "unreadable", "ok"], "(null)||(unreadable)|cold"),
        ([3, "xxx", "xx", 0, ""], None, "xxx|xx|"),
        (["xxxx"], ["cut"], "xxxx..."),
        (["xxxxx"], None, "xxxxx"),
        (["xx"], None, "xx"),
    ]


def test_strings_of_every_length_up_to_each_limit(lab):
    chance = random.Random(2)
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn")
    expected = []
    for limit in (256, 0, 1, 128, 4096):
        if expected:
            tracer.set(f"maxstringlength={limit}")
        edges = [0, 1, 127, 128, 129, max(limit - 1, 0), limit, limit + 1]
        for lengths in [[limit + 1] * 12] + [
            [chance.choice(edges + [chance.randrange(limit + 9)]) for _ in range(12)]
            for _ in range(25)
        ]:
            puppet.ask("twelve " + " ".join(map(str, lengths)))
            whole = [(chr(97 + i) * (n - 1) + chr(65 + i))[:n] for i, n in enumerate(lengths)]
            expected.append(
                ([text[:limit] for text in whole], ["cut" if n > limit else "ok" for n in lengths])
            )
    tracer.interrupt()
    assert [(r["args"], r.get("arg_status", ["ok"] * 12)) for r in records("t.tn")] == expected


@pytest.mark.heavy
def test_a_lone_string_around_the_size_that_one_read_takes(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn")
    expected = []
    for limit in (0, 1, 255, 256, 257, 258, 300):
        tracer.set(f"maxstringlength={limit}")
        for length in (1, 2, 3, *range(254, 261), 301):
            text = ("0123456789" * 31)[:length]
            puppet.ask(f"say {text.encode().hex()}")
            expected.append(([text[:limit]], ["cut"] if length > limit else None))
    tracer.interrupt()
    assert [(r["args"], r.get("arg_status")) for r in records("t.tn")] == expected


def test_long_strings_from_many_threads_do_not_mix(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maxstringlength=1000", "--ring-size", "256k")
    puppet.ask("threads 400 8 twelve" + " 1000" * 12)
    tracer.interrupt()
    assert_accounted_for(info("t.tn"))
    assert info("t.tn")["counts"]["text.twelve"] == 400
    assert set(texts("t.tn")) == {" ".join(chr(97 + i) * 999 + chr(65 + i) for i in range(12))}


@pytest.mark.heavy
def test_traced_text_stays_text(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal=text,print=text")
    puppet.ask("rename " + b"\x1b[31m\xff".hex())
    puppet.ask("say " + "\x1b]0;é\n\x9b".encode().hex() + "ff")
    assert tracer.line().endswith("- \\x1b]0;é\\n\\xc2\\x9b\\xff")
    status = tracer.command("status").stdout
    tracer.interrupt()
    [record] = records("t.tn")
    assert (record["thread"], record["text"]) == ("\x1b[31m\ufffd", "\x1b]0;é\n\x9b\ufffd")
    assert "\\x1b[31m\\xff" in status
    assert "\x1b" not in status + tracenote("format", "t.tn").stdout


@pytest.mark.heavy
def test_live_printing_has_the_layout_and_the_order(lab):
    puppet = lab.start()
    main, worker = puppet.pid, int(puppet.ask("on 1 tid"))
    for tid, cpu in ((main, min), (worker, max)):
        os.sched_setaffinity(tid, {cpu(os.sched_getaffinity(0))})
    tracer = lab.attach(puppet)
    puppet.ask("each hit net.0 net.3;on 1 hit net.2;hit net.4")
    assert [tracer.line()[12:] for _ in range(4)] == [
        f"*{main:#x}             net.0      call__entry             > open 1",
        f" {main:#x}             net.3      timeout              *   * timeout 2",
        f"*{worker:#x}             net.2      read                    - read 3",
        f"*{main:#x}             net.4      tunnel__fail         *   < failed 4",
    ]
    puppet.ask("each " + ";".join(["hit net.2;on 1 hit net.2"] * 200))
    assert [int(tracer.line().split()[-1]) for _ in range(400)] == list(range(5, 405))


@pytest.mark.heavy
def test_attach_for_a_while_and_no_other_process_appears(lab):
    puppet, other = lab.start(), lab.start()
    puppet.ask("spin 1")
    other.ask("spin 1")

    def record_briefly():
        options = ["--for", "20ms", "-o", "t.tn", "-X", "maximal=load.tick"]
        tracenote("attach", "-p", puppet.pid, *options)
        return info("t.tn")["records"]

    # On a busy machine it may not get to run in so short a time.
    wait_until(record_briefly)
    assert texts("--threads", ",".join(os.listdir(f"/proc/{other.pid}/task")), "t.tn") == []
    assert_accounted_for(info("t.tn"))
    assert puppet.ask("enabled") == "0"


@pytest.mark.heavy
def test_the_file_can_be_read_while_it_grows_and_after_a_kill(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn")
    puppet.ask("hit net.2")
    wait_until(lambda: records("t.tn", status=1))
    tracer.kill()
    wait_until(lambda: puppet.ask("enabled") == "0")
    assert "incomplete" in tracenote("format", "t.tn", status=1).stderr
    assert not info("t.tn", status=1)["complete"]
    assert [record["text"] for record in records("t.tn", status=1)] == ["read 1"]


@pytest.mark.heavy
def test_a_failed_write_is_counted_and_leaves_the_rest_readable(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn")
    puppet.ask("hit net.2")
    wait_until(lambda: records("t.tn", status=1))
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(tracer.pid, resource.RLIMIT_FSIZE, (os.path.getsize("t.tn") + 50, unlimited))
    puppet.ask("tick 1000")
    tracer.wait_for_message("cannot write t.tn")
    wait_until(lambda: tracer.status()["destinations"]["output"]["lost"] == 1000)
    resource.prlimit(tracer.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    puppet.ask("hit net.2")
    tracer.interrupt(status=1)
    assert [r.get("text", r.get("count")) for r in records("t.tn")] == ["read 1", 1000, "read 2"]
    assert_accounted_for(info("t.tn"))


@pytest.mark.heavy
@pytest.mark.kernel_way  # a lane's flood ends before the tracer has written any of it
def test_writes_that_fail_behind_a_flood_are_counted(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal=load", small=False)
    unlimited = resource.RLIM_INFINITY
    for limit in (500000, 1500000, unlimited):
        resource.prlimit(tracer.pid, resource.RLIMIT_FSIZE, (limit, unlimited))
        puppet.ask("flood 1 400000")
    tracer.interrupt(status=None)
    summary = info("t.tn")
    assert summary["complete"] and summary["counts"]["load.tick"] == 1200000
    assert_accounted_for(summary)
    lines = tracenote("format", "t.tn").stdout
    assume("(write failed)" in lines)
    assert tracer.popen.returncode == 1 and lines.count(" tick ") == summary["records"]
    assert sum(map(int, re.findall(r"\* lost (\d+)", lines))) == summary["lost"]


@pytest.mark.heavy
def test_a_closed_pipe_ends_a_tracer_that_only_prints(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet)
    tracer.popen.stdout.close()
    puppet.ask("hit net.2")
    wait_until(lambda: tracer.popen.poll() is not None)
    assert tracer.popen.returncode == 0 and puppet.ask("enabled") == "0"


@pytest.mark.heavy
def test_random_templates_read_as_snprintf_prints_them():
    """The whole path this time: arguments go through a probe, the ring and the file."""
    script = os.path.join(os.path.dirname(__file__), "random_templates.py")
    result = tracenote(
        "run",
        "-o",
        "t.tn",
        "-X",
        "maximal=random",
        "/usr/bin/python3",
        script,
        BUILD / "libtracenote.so",
    )
    expected = json.loads(result.stdout)
    assert len(expected) == 300 and texts("t.tn") == expected


def test_sites_at_every_offset_around_the_end_of_a_page():
    tracenote("run", "-o", "t.tn", PROGRAMS / "page_edges")
    assert texts("t.tn") == [str(site) for site in range(16)]


def test_doctor_says_which_path_is_used(monkeypatch):
    monkeypatch.setenv("TRACENOTE_DISABLE", "multi-link,long-nop")
    report = tracenote("doctor").stdout
    assert "works" in report and "a perf event for each site" in report and "a trap" in report


@pytest.mark.heavy
def test_other_tools_read_our_probes(lab):
    program = PROGRAMS / "puppet"
    assert re.search(
        r"Provider: net\s+Name: read\s+Location: .*\s+Arguments: -8@",
        run("readelf", "-n", program).stdout,
    )
    debugger = run(
        "gdb",
        "-batch",
        "-nx",
        "-ex",
        "break -probe-stap net:read",
        "-ex",
        "run",
        "-ex",
        "print $_probe_arg0",
        "--args",
        program,
        "hit db.2 net.2",
    )
    assert "$1 = 2" in debugger.stdout

    puppet = lab.start(lab.private_copy())
    tracer = lab.attach(puppet, "-X", "count=text")
    script = f'usdt:{lab.folder}/puppet:text:one {{ printf("%s\\n", str(arg0)); exit(); }}'
    peer = lab.keep(Process("bpftrace", "-q", "-p", puppet.pid, "-e", script))
    said = []
    wait_until(lambda: said.append(puppet.ask("say " + b"hello".hex())) or peer.popen.poll() == 0)
    assert peer.finish()[0].split()[0] == "hello"
    assert tracer.counts()["text.one"] == len(said)
