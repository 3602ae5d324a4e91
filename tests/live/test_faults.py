"""Full disks, stalled and closed pipes, signal handlers and damage. Kills are in tests/faults."""

import os
import random
import re
import signal
import struct
from pathlib import Path

import pytest

from harness import (
    PROGRAMS,
    TRACENOTE,
    Process,
    assert_accounted_for,
    assert_one_line_error,
    assert_ticks_are_whole,
    info,
    json_lines,
    records,
    run,
    texts,
    tracenote,
    wait_until,
)


@pytest.fixture
def disk(lab):
    folder = lab.folder / "disk"
    folder.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder)
    yield folder
    run("umount", "--lazy", folder)


def fill(disk):
    assert "No space" in run("cp", "/dev/zero", disk / "filler", status=1).stderr


def totals(tracer, destination="output"):
    return tracer.status()["destinations"][destination]


@pytest.mark.heavy
@pytest.mark.parametrize("is_freed", [True, False])
def test_a_disk_that_fills(lab, disk, is_freed):
    puppet, trace = lab.start(), disk / "t.tn"
    tracer = lab.attach(puppet, "-o", trace, "--snap-dir", disk)
    puppet.ask("hit net.2")
    wait_until(lambda: records(trace, status=1))
    fill(disk)
    puppet.ask("tick 20000")
    tracer.wait_for_message("No space left")
    assert_one_line_error(tracer.command("snap", status=1), "No space left", "still there")
    assert sorted(os.listdir(disk)) == ["filler", "t.tn"]
    tracer.snap("-o", "elsewhere.tn")
    assert info("elsewhere.tn")["records"] == 20001
    if is_freed:
        (disk / "filler").unlink()
    errors = tracer.interrupt(status=1)[1]
    lost, written = map(int, re.search(r"(\d+) not written; (\d+) written", errors).groups())
    found = records(trace, status=None)
    assert lost + written == 20001 and lost > 0 and found[0]["text"] == "read 1"
    assert sum(record["type"] != "lost" for record in found) == written
    if is_freed:
        assert_accounted_for(info(trace))


@pytest.mark.heavy
def test_a_full_runtime_directory(lab, disk, monkeypatch):
    monkeypatch.setenv("TRACENOTE_RUNTIME_DIR", str(disk))
    puppet = lab.start()
    assert_one_line_error(tracenote("attach", "-p", puppet.pid, status=1), "--history-max")
    assert os.listdir(disk) == []
    tracer = lab.attach(puppet, "--history-max", "512k", "-X", "maximal=load")
    fill(disk)
    puppet.ask("each tick 20000;on 1 tick 20000")
    summary = info(tracer.snap())
    assert summary["counts"]["load.tick"] == 40000 and summary["records"]
    assert_accounted_for(summary)


def cause_gap(tracer, puppet):
    puppet.ask(f"dlopen {PROGRAMS / 'plugins/plugin.so'}")
    wait_until(lambda: tracer.status()["gaps"])


def attach_to_pipe(lab, puppet, *arguments):
    os.mkfifo("pipe")
    pipe = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    tracer = lab.attach(puppet, "-o", "pipe", *arguments, small=False)
    os.set_blocking(pipe, True)
    return tracer, os.fdopen(pipe, "rb")


@pytest.mark.heavy
def test_a_stalled_reader_of_the_output_loses_only_its_own_records(lab):
    puppet = lab.start()
    tracer, pipe = attach_to_pipe(lab, puppet, "-X", "maximal={text,plugin},maxstringlength=4096")
    chance, hits = random.Random(1), 0
    while not totals(tracer)["lost"]:
        for _ in range(200):
            puppet.ask("say " + bytes(byte or 1 for byte in chance.randbytes(4000)).hex())
        hits += 200
    assert totals(tracer, "history")["lost"] == 0
    assert info(tracer.snap())["counts"]["text.one"] == hits
    cause_gap(tracer, puppet)
    detach = lab.keep(Process(TRACENOTE, "detach", "--name", tracer.name))
    tracer.wait_for_message("waiting for the reader of pipe")
    assert detach.popen.poll() is None
    with pipe:
        Path("t.tn").write_bytes(pipe.read())
    detach.finish()
    tracer.finish()
    summary = info("t.tn")
    assert summary["counts"]["text.one"] == hits
    assert_accounted_for(summary)
    assert {record["cause"] for record in records("t.tn") if "cause" in record} == {
        "reader too slow",
        "a file with probes was mapped",
    }


@pytest.mark.heavy
def test_a_second_interrupt_gives_up_on_a_stalled_reader(lab):
    puppet = lab.start()
    tracer, pipe = attach_to_pipe(lab, puppet)
    puppet.ask("tick 100000")
    tracer.signal(signal.SIGINT)
    tracer.wait_for_message("waiting for the reader of pipe")
    assert puppet.ask("enabled") == "0"
    assert "pipe is incomplete" in tracer.interrupt(status=1)[1]
    pipe.close()


@pytest.mark.heavy
def test_a_reader_of_the_output_that_goes_away(lab):
    puppet = lab.start()
    tracer, pipe = attach_to_pipe(lab, puppet)
    pipe.close()
    wait_until(lambda: puppet.ask("hit net.2") and totals(tracer)["lost"])
    assert_accounted_for(info(tracer.snap()))
    assert "its reader has gone" in tracer.interrupt(status=1)[1]


@pytest.mark.heavy
def test_closed_standard_streams_cost_the_file_nothing(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal=load,print=load")
    tracer.popen.stdout.close()
    tracer.popen.stderr.close()
    puppet.ask("tick 5000")
    tracer.snap()
    puppet.ask("tick 5000")
    tracer.detach()
    assert tracer.popen.wait() == 0 and len(texts("t.tn")) == 10000
    assert_accounted_for(info("t.tn"))


@pytest.mark.heavy
def test_a_stalled_standard_output_loses_only_lines_and_says_how_many(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "maximal={text,plugin},print=text,maxstringlength=4096")
    hits = 0
    while not totals(tracer, "print")["lost"]:
        hits += int(puppet.ask("threads 12 1 twelve" + " 4000" * 12))
    assert totals(tracer, "history")["lost"] == 0
    cause_gap(tracer, puppet)
    output, errors = tracer.interrupt()
    assert f"gap: process {puppet.pid} was not watched" in output
    lost = sum(map(int, re.findall(r"lost (\d+) .*reader too slow", output)))
    assert output.count(" twelve ") + lost == hits and f"{lost} not printed" in errors


@pytest.mark.heavy
def test_two_recorders_and_a_query_each_see_every_hit(lab):
    puppet = lab.start()
    one = lab.attach(puppet, "-o", "one.tn", "-X", "maximal=load")
    two = lab.attach(puppet, "-o", "two.tn", "-X", "minimal=load", "--ring-size", "64k")
    script = "usdt:load:tick { @ = count(); }"
    query = lab.keep(Process(TRACENOTE, "query", "-p", puppet.pid, "-e", script))
    assert query.line().startswith("Attaching")
    puppet.ask("flood 2 5000")
    two.set("count=net")
    puppet.ask("flood 2 5000")
    query.signal(signal.SIGINT)
    assert query.finish()[0].strip() == "@: 20000"
    one.interrupt()
    puppet.ask("tick 7")
    two.interrupt()
    for path, hits in (("one.tn", 20000), ("two.tn", 20007)):
        assert info(path)["counts"]["load.tick"] == hits
        assert_accounted_for(info(path))
    assert puppet.ask("enabled") == "0"


def test_hits_in_signal_handlers_that_interrupt_hits(lab):
    witness = lab.start("witness")
    tracer = lab.attach(witness, "-o", "t.tn", "-X", "maximal={load.tick,load.handler}")
    ticks = int(witness.ask("under-signals 400"))
    handled = int(witness.ask("handled"))
    tracer.interrupt()
    summary, found = info("t.tn"), records("t.tn")
    assert summary["counts"] == {"load.tick": ticks, "load.handler": handled}
    assert_accounted_for(summary)
    assert_ticks_are_whole(found)
    in_handlers = [record["args"] for record in found if record.get("name") == "handler"]
    assert len(in_handlers) >= max(handled - summary["lost"], 1)
    assert {word for word, _ in in_handlers} == {"alarm", "nested"}
    assert len({serial for _, serial in in_handlers}) == len(in_handlers)


def chunk_ends(trace):
    ends = [16]
    while ends[-1] < len(trace):
        ends.append(ends[-1] + 24 + struct.unpack_from("<I", trace, ends[-1] + 12)[0])
    return ends


@pytest.mark.heavy
def test_a_recorded_trace_that_is_cut_or_damaged(lab):
    """Through the commands. tests/unit/storage.c tries every offset on the reader itself."""
    puppet = lab.start()
    tracer = lab.attach(puppet, "-o", "t.tn")
    written_by = {}
    for serial in range(1, 6):
        puppet.ask("hit net.2")
        wait_until(lambda: len(records("t.tn", status=1)) == serial)
        written_by[f"read {serial}"] = os.path.getsize("t.tn")
    tracer.interrupt()
    whole, chance = Path("t.tn").read_bytes(), random.Random(3)
    ends = chunk_ends(whole)

    def read(damaged, words):
        Path("damaged.tn").write_bytes(damaged)
        result = tracenote("format", "--json", "damaged.tn", status=1)
        assert_one_line_error(result, "incomplete", words)
        assert not info("damaged.tn", status=1)["complete"]
        return [record["text"] for record in json_lines(result.stdout)]

    for size in ends[:-1] + chance.sample(range(1, len(whole)), 20):
        expected = [text for text, end in written_by.items() if end <= size]
        assert read(whole[:size], "every intact record") == expected, size
    for place in chance.sample(range(len(whole)), 30) + [end + 30 for end in ends[:-1]]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << chance.randrange(8)
        spoilt = min(end for end in ends if end > place)
        expected = [text for text, end in written_by.items() if end != spoilt]
        assert read(damaged, "every intact record") == expected, place
    for command, words in (
        (["query", "-e", "usdt:net:read { @ = count(); }", "-r"], "@: 5"),
        (["export", "--to", "chrome", "-o", "-"], "read 5"),
        (["report", "--json"], "["),
    ):
        result = tracenote(*command, "damaged.tn", status=1)
        assert words in result.stdout and "incomplete" in result.stderr
