"""The lane records what the kernel would have, and the two ways work together."""

import json
import os
import signal
from collections import Counter
from pathlib import Path

import pytest

from harness import (
    IN_VM,
    TRACENOTE,
    Process,
    assert_accounted_for,
    assert_ticks_are_whole,
    info,
    json_lines,
    records,
    texts,
    tracenote,
    wait_until,
)
from lanes import COUNT, NO_RSEQ, PLUGIN, both_ways, with_bpf, without_bpf, words_written

TICK_WORDS = 5


@both_ways
def test_hits_go_through_the_lane_and_commands_work(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal={load,net.read},minimal=db.sync,count=net.write")
    assert set(tracer.status()["ways"].values()) == {"lane"}
    assert "way          lane: " in tracer.command("status").stdout
    program.ask(f"each tick {COUNT};hit net.2 db.2 net.5 net.5")
    assert words_written(program.pid) >= (COUNT - 1) * TICK_WORDS
    tracer.command("suspend")
    program.ask("hit net.2 net.5")
    tracer.command("resume")
    tracer.set("none=load,maximal=text,maxstringlength=3")
    program.ask("each tick 5;say 6162636465;say 616263;hit net.2")
    found = records(snap := tracer.snap())
    assert [each["text"] for each in found[-5:]] == ["read 1", "sync ???", "abc...", "abc", "read 7"]
    assert_ticks_are_whole(found)
    assert {(each["pid"], each["tid"], each["thread"]) for each in found} == {(program.pid, program.pid, "lanes")}
    counts = {name: hits for name, hits in tracer.counts().items() if hits}
    assert counts == {"load.tick": COUNT, "net.read": 2, "db.sync": 1, "net.write": 2, "text.one": 2}
    summary = info(snap)
    assert summary["records"] + summary["overwritten"] == COUNT + 5 and not summary["lost"]
    assert program.ask("enabled") == "110"
    tracer.interrupt()
    assert program.ask("enabled") == "0"


@pytest.mark.heavy
@both_ways
def test_strings_of_every_length_come_whole_round_the_ring(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal=text,maxstringlength=4096", "-o", "t.tn", "--ring-size", "256k")
    expected = []
    for length in [*range(20), *range(3900, 4098, 7)]:
        lengths = [(length + i * (length > 20)) % 4098 for i in range(12)]
        program.ask("twelve " + " ".join(map(str, lengths)))
        program.ask("say " + "78" * length)
        whole = [(chr(97 + i) * (n - 1) + chr(65 + i)) * (n > 0) for i, n in enumerate(lengths)]
        expected += [[text[:4096] for text in whole], ["x" * min(length, 4096)]]
        tracer.status()
    tracer.interrupt()
    assert [each["args"] for each in records("t.tn")] == expected


@with_bpf
def test_a_span_with_an_end_each_way_stays_in_order(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal=mixed", "-o", "t.tn")
    assert tracer.status()["ways"] == {"mixed.step__entry": "lane", "mixed.step__exit": "kernel"}
    assert program.ask("entry-enabled") == "1"
    program.ask(f"mixed {COUNT // 5}")
    assert words_written(program.pid) >= 3 * (COUNT // 5 - 1)
    tracer.interrupt()
    expected = [(kind, [i]) for i in range(COUNT // 5) for kind in ("entry", "exit")]
    assert [(each["type"], each["args"]) for each in records("t.tn")] == expected


@pytest.mark.heavy
@with_bpf
def test_list_says_which_way_each_site_goes(bench):
    listed = json_lines(tracenote("list", "--json", bench.path, "mixed").stdout)
    assert [each["sites"][0]["way"] for each in listed] == ["lane", "kernel"]
    assert tracenote("list", bench.path, "mixed").stdout.count("(lane)") == 1


@pytest.mark.heavy
@with_bpf
def test_a_hit_that_needs_the_kernel_goes_there_and_is_recorded_once(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal={net,db},trigger=tpnid{net.read,stacktrace}")
    program.ask("hit db.2 net.2 db.2 net.2")
    ways = tracer.status()["ways"]
    assert (ways["net.read"], ways["db.sync"], ways["db.query__entry"]) == ("kernel", "lane", "lane")
    tracer.set("trigger=slow{db.query,20ms,snap}")
    program.ask("each hit db.0 db.2;take-ms 30;hit db.1")
    wait_until(bench.lab.snaps)
    found = records(tracer.snap())
    assert [each["args"][0] for each in found] == [1, 2, 3, 4, 5, 6, 7]
    assert [bool(each.get("stack")) for each in found[:4]] == [False, True, False, True]
    tracer.set("trigger=!slow{db.query}")
    assert tracer.status()["ways"]["db.query__entry"] == "lane"


@pytest.mark.heavy
@both_ways
def test_a_query_and_a_second_recorder_miss_nothing(bench, lab):
    program = bench.start()
    first = bench.attach(program, "count=load.tick")
    script = 'BEGIN { printf("live\\n"); } usdt:load:tick { @ = count(); }'
    query = lab.keep(Process(TRACENOTE, "query", "-q", "-p", program.pid, "-e", script))
    assert query.line() == "live"
    program.ask("tick 100")
    second = lab.attach(program, "-X", "count=load.tick")
    program.ask("tick 20")
    assert (first.counts(), second.counts()) == ({"load.tick": 120}, {"load.tick": 20})
    assert second.status()["ways"] == {"load.tick": "kernel"}
    first.interrupt()
    wait_until(lambda: second.status()["ways"] == {"load.tick": "lane"})
    program.ask("tick 3")
    assert second.counts() == {"load.tick": 23} and not second.status()["gaps"]
    query.signal(signal.SIGINT)
    assert "@: 123" in query.finish()[0]


@pytest.mark.heavy
@both_ways
def test_each_kind_of_suspension(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal=net.read")
    worker = program.ask("on 0 tid")
    program.ask("each hit net.2;suspend;hit net.2;on 0 hit net.2;resume;hit net.2")
    program.ask("each suspend-this;hit net.2;on 0 hit net.2;resume-this;hit net.2")
    tracer.command("suspend", "--tid", worker)
    program.ask("each on 0 hit net.2;hit net.2")
    tracer.command("resume", "--tid", worker)
    program.ask("on 0 hit net.2")
    assert texts(tracer.snap()) == [f"read {serial}" for serial in (1, 4, 6, 7, 9, 10)]
    assert tracer.counts() == {"net.read": 6} and tracer.status()["ways"] == {"net.read": "lane"}


@pytest.mark.heavy
@both_ways
def test_no_span_is_paired_across_a_suspension(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal=db")
    program.ask("hit db.0 db.1")
    for suspend in ("suspend", "suspend-this"):
        program.ask(f"each hit db.0;{suspend};hit db.1 db.0;{suspend.replace('suspend', 'resume')};hit db.1")
    assert "@: 1" in tracenote("query", "-r", tracer.snap(), "-e", "span:db:query { @ = count(); }").stdout


@pytest.mark.heavy
@with_bpf
@pytest.mark.parametrize("jail", [[], ["unshare", "--pid", "--fork", "--kill-child"]], ids=["host", "container"])
def test_threads_have_the_tracers_numbers_and_their_latest_names(bench, jail):
    program = bench.start(*jail)
    pid = int(Path(f"/proc/{program.pid}/task/{program.pid}/children").read_text() or program.pid)
    tracer = bench.attach(pid, "maximal=net.read")
    program.ask("each on 0 hit net.2 net.2;on 0 rename 6e6577;on 0 hit net.2;threads 3 1 hit net.2 net.2")
    found = records(tracer.snap())
    assert [each["thread"] for each in found] == ["worker-0", "worker-0", "new"] + ["lanes"] * 6
    assert str(found[2]["tid"]) in os.listdir(f"/proc/{pid}/task") and words_written(pid) == 5 * 3
    assert sorted(Counter(each["tid"] for each in found).values()) == [2, 2, 2, 3]
    assert len(tracer.status()["threads"]) == 1


@pytest.mark.heavy
@both_ways
def test_a_link_in_never_comes_before_its_link_out(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal=load", "-o", "t.tn")
    program.ask("hand-over 20000")
    tracer.interrupt()
    places = {(each["type"], each["args"][0]): place for place, each in enumerate(records("t.tn"))}
    assert all(places["link_out", job] < places["link_in", job] for job in range(1, 20001))


@pytest.mark.heavy
@pytest.mark.unsanitized
@both_ways
def test_a_flood_to_the_history_is_overwritten_and_not_lost(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal=load.tick", "--ring-size", "256k")
    tracer.pause()
    program.ask("flood 2 500000")
    tracer.unpause()
    summary = info(snap := tracer.snap())
    assert_accounted_for(summary)
    assert (summary["counts"], summary["lost"]) == ({"load.tick": 1000000}, 0) and summary["records"] > 4000
    assert_ticks_are_whole(found := records(snap))
    assert found[-1]["args"][1] == 499999


@both_ways
def test_what_a_file_misses_is_lost_and_breaks_spans(bench):
    program = bench.start()
    os.sched_setaffinity(program.pid, {min(os.sched_getaffinity(0))})
    tracer = bench.attach(program, "maximal={load.tick,db}", "-o", "t.tn", "--ring-size", "256k")
    program.ask("hit db.0 db.1 db.0")
    tracer.status()
    tracer.pause()
    program.ask("each hit db.1 db.0;tick 20000;hit db.1")
    tracer.unpause()
    tracer.interrupt()
    summary = info("t.tn")
    assert_accounted_for(summary)
    assert sum(summary["counts"].values()) == 20006 and summary["lost"] > 10000
    assert "@: 1" in tracenote("query", "-r", "t.tn", "-e", "span:db:query { @ = count(); }").stdout


@both_ways
def test_a_command_is_recorded_from_its_start_through_loads_forks_and_execs(bench, lab):
    plugin = lab.private_copy(PLUGIN)
    load = f"dlopen {plugin};plugin 1;dlclose"
    tracer = bench.launch("maximal={net,plugin}", "--follow", "-o", "t.tn", "env", bench.path)
    wait_until(lambda: tracer.status()["ways"]["net.read"] == "lane" or IN_VM)
    tracer.ask(f"each hit net.2 net.2;{load};{load};hit net.2")
    child = int(tracer.ask("fork hit net.2 net.2"))
    tracer.ask(f"exec {bench.path}")
    tracer.ask("hit net.2")
    tracer.finish()
    found = [(each["pid"] == child, each["text"]) for each in records("t.tn")]
    before = ["read 1", "read 2", "loaded", "work 1", "loaded", "work 1", "read 3"]
    assert found == [(False, text) for text in before] + [(True, "read 4"), (True, "read 5"), (False, "read 1")]
    assert_accounted_for(info("t.tn"))


@pytest.mark.heavy
@both_ways
def test_a_child_that_is_not_followed_writes_to_no_lane_of_its_parents(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal=net.read")
    program.ask("hit net.2 net.2")
    written = words_written(program.pid)
    assert program.ask("each fork hit net.2;bare-fork hit net.2") == "0"
    assert words_written(program.pid) == written and tracer.counts() == {"net.read": 2}


@pytest.mark.heavy
@without_bpf
@pytest.mark.parametrize("lacks", ["rseq", "counter"])
def test_it_falls_back_and_doctor_says_so(bench, lab, lacks):
    wrapper = NO_RSEQ if lacks == "rseq" else ["env", "TRACENOTE_DISABLE=counter"]
    program = bench.start(*wrapper)
    for prefix, way in ((bench.prefix, "lane"), ([], "kernel")):
        tracer = lab.attach(program, "-X", "maximal=load.tick", "-o", "t.tn", prefix=[*prefix, *wrapper], small=False)
        program.ask("flood 4 10000")
        assert tracer.status()["ways"] == {"load.tick": way}
        tracer.interrupt()
        assert_ticks_are_whole(found := records("t.tn"))
        summary = json.loads(tracenote("info", "--json", "t.tn").stdout)
        assert len(found) == 40000 and summary["started"] < found[0]["time"] < found[-1]["time"] < summary["ended"]
    assert lacks in lab.keep(Process(*wrapper, TRACENOTE, "doctor")).finish()[0]


@pytest.mark.heavy
@both_ways
def test_a_suspension_breaks_spans_where_it_ends_and_not_later(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal={db,net.read,strings.two}")
    program.ask("hit net.2 net.2 db.0 db.1")
    tracer.command("suspend")
    program.ask("hit net.2")
    tracer.command("resume")
    program.ask("each hit db.0;two-strings;hit db.1")
    assert "@: 2" in tracenote("query", "-r", tracer.snap(), "-e", "span:db:query { @ = count(); }").stdout


@pytest.mark.heavy
@with_bpf
def test_a_followed_child_does_not_pass_for_the_owner_of_its_parents_lane(bench):
    program = bench.start()
    tracer = bench.attach(program, "maximal=net.read", "--follow")
    assert program.ask("bare-fork each take-ms 300;hit net.2") == "0"
    assert [each.get("text") for each in records(tracer.snap())] == ["read 1"]
