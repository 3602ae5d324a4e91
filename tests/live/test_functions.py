"""methods= and method{}: the entries and exits of functions that have no probes."""

import shutil
import signal
from collections import Counter

import pytest

from harness import (
    PROGRAMS,
    ROOT,
    assert_accounted_for,
    assert_one_line_error,
    assume,
    info,
    milliseconds_between,
    records,
    run,
    tracenote,
)
from marks import export, report

pytestmark = pytest.mark.kernel_way
CALLS = PROGRAMS / "calls/calls"
CART = ROOT / "tests/programs/calls/cart.cc"


def flow(path):
    """As in `>main >leaf <leaf <main`."""
    marks = {"entry": ">", "exit": "<"}
    return " ".join(
        marks[record["type"]] + record["text"]
        for record in records(path)
        if record.get("component") == "mt"
    )


def trace(options, commands, program=CALLS, *more):
    return tracenote("run", *more, "-o", "t.tn", "-X", options, program, input=commands)


def test_every_way_out_of_a_function_is_seen_once():
    commands = (
        "tail_call 1\nconditional_tail_call 5\nconditional_tail_call 6\ncomputed 0\ncomputed 2\n"
        "loop 9\nloop 1\nholds_data 0\nawkward_start 7\nonly_jumps 4\n"
    )
    result = trace("methods=shape_*", commands)
    assert result.stdout == run(CALLS, input=commands).stdout
    expected = (
        "tail_call double conditional_tail_call conditional_tail_call double computed computed "
        "double loop loop holds_data awkward_start double"
    )
    assert flow("t.tn") == " ".join(f">shape_{name} <shape_{name}" for name in expected.split())
    assert "shape_only_jumps is left out, as it does nothing before" in result.stderr
    assert_accounted_for(info("t.tn"))


@pytest.mark.heavy
def test_data_among_a_functions_instructions_is_never_probed():
    commands = "holds_table 1\nends_in_data 0\ndata_after_call 0\nborrows_data 0\n"
    doubtful = ["holds_table", "ends_in_data", "data_after_call", "lends_data"]
    result = trace("methods={%s},count=mt" % ",".join(f"shape_{x}" for x in doubtful), commands)
    assert result.stdout == run(CALLS, input=commands).stdout
    for name in doubtful:
        assert f"shape_{name} is left out, as some of its bytes may be data" in result.stderr


@pytest.mark.heavy
@pytest.mark.parametrize("build", ["g++ -O2", "g++ -O2 -fno-pie -no-pie", "clang++ -O2"])
def test_returns_are_found_in_cases_and_handlers_but_not_in_data(lab, build):
    run(*build.split(), "-o", "hidden", CART.with_name("hidden.cc"))
    result = trace("methods={choose,recovers},count=mt", "", "./hidden")
    assert result.stdout == run("./hidden").stdout
    assert sorted(info("t.tn")["counts"].values()) == [2, 2, 8, 8]


@pytest.mark.heavy
def test_functions_are_switched_on_and_off_in_a_stripped_program(lab):
    program = lab.start("calls/calls-split")
    tracer = lab.attach(program, "-X", "maximal=calls.leaf", "-o", "t.tn")
    tracer.set("methods={outer,MIDDLE},maximal=mt.*e*")
    program.ask("outer 1")
    tracer.set("methods=!middle")
    program.ask("outer 1")
    tracer.set("none=mt")
    program.ask("outer 1")
    tracer.set("count=mt")
    program.ask("outer 1")
    assert tracer.counts()["mt.outer__exit"] == 3
    tracer.interrupt()
    assert flow("t.tn") == ">outer >middle <middle >middle <middle <outer >outer <outer"


def test_a_call_in_flight_returns_after_the_tracer_is_killed(lab):
    program = lab.start("calls/calls")
    tracer = lab.attach(program, "-X", "methods=*,count=mt")
    assert program.ask("wait 7") == "waiting"
    assert tracer.counts()["mt.waits__entry"] == 1
    tracer.kill()
    assert program.ask("go on") == "7" and program.ask("longjmp 3") == "3"
    program.finish()


def test_a_method_trigger_opens_a_window_with_no_records_of_its_own():
    options = "maximal=all,resumecount=1,trigger=method{middle,resumethis,suspendthis,1,2}"
    trace(options, "outer 1\nrepeat 5\nouter 2\n")
    hits = records("t.tn")
    assert [hit["text"] for hit in hits if hit["name"] == "leaf"] == ["1", "2"]
    assert {hit["component"] for hit in hits} == {"calls"}


@pytest.mark.heavy
def test_a_method_trigger_that_matches_nothing_warns_once():
    result = trace("maximal=all,trigger=method{nosuch,resumethis,suspendthis}", "")
    assert result.stderr.count("matches nosuch") == 1


@pytest.mark.heavy
def test_a_slow_function_is_a_slow_span(lab):
    trace("methods=naps,maximal=mt,trigger=slow{mt.naps,300ms,snap}", "nap 0\nnap 400\n")
    assume(milliseconds_between(*records("t.tn")[:2]) < 300)
    (snap,) = lab.snaps()
    assert "mt.naps" in info(snap)["snap_reason"] and flow(snap).startswith(">naps <naps >naps")


@pytest.mark.heavy
def test_a_library_is_traced_each_time_that_it_is_loaded():
    result = trace("methods={libvisitor/*,leaf},maximal=mt", "plugin 1\nplugin 2\n")
    assert flow("t.tn") == " ".join([">visit >leaf <leaf <visit"] * 2)
    assert "libvisitor/*, which is kept for files that load later" in result.stderr


@pytest.mark.heavy
def test_a_library_that_is_overwritten_gets_new_probes(lab):
    library = lab.private_copy("calls/libvisitor.so")
    run("gcc", "-O0", "-shared", "-fPIC", "-o", "other.so", CART.with_name("visitor.c"))
    tracer = lab.launch("-o", "t.tn", "-X", "methods=visit,maximal=mt", lab.private_copy(CALLS))
    assert tracer.ask("plugin 1") == "4"
    run("cp", "other.so", library)
    assert tracer.ask("plugin 2") == "6"
    tracer.finish()
    assert flow("t.tn") == ">visit <visit >visit <visit"


@pytest.mark.heavy
def test_a_library_that_loads_unheld_is_traced_or_marked_as_a_gap(lab):
    """The call races with the attach, so what it leaves out must be inside a gap."""
    program = lab.start("calls/calls")
    tracer = lab.attach(program, "-X", "methods={visit,leaf},maximal=mt", "-o", "t.tn")
    program.ask("plugin 1")
    program.finish()
    tracer.finish()
    assert flow("t.tn") in (">visit >leaf <leaf <visit", ">leaf <leaf <visit", ">leaf <leaf")
    found = records("t.tn")
    called = next(int(each["time_ns"]) for each in found if each.get("text") == "leaf")
    covering = [
        each["pid"]
        for each in found
        if each["type"] == "lost" and 0 <= int(each["time_ns"]) - called <= int(each["gap_ns"])
    ]
    assert flow("t.tn").startswith(">visit") or program.pid in covering


@pytest.mark.heavy
def test_children_are_followed(lab):
    trace(
        "methods=calls/leaf,maximal=mt", "child 1\nchild 2\n", lab.private_copy(CALLS), "--follow"
    )
    assert list(Counter(hit["pid"] for hit in records("t.tn")).values()) == [2, 2]


@pytest.mark.heavy
def test_a_file_is_attached_before_any_process_runs_it(lab):
    program = lab.private_copy(CALLS)
    tracer = lab.attach(program, "-X", "methods=calls/main,maximal=mt", "-o", "t.tn")
    run(program)
    tracer.interrupt()
    assert flow("t.tn") == ">main <main"


@pytest.mark.heavy
def test_a_longjmp_leaves_a_function_with_no_exit():
    assert trace("methods={catches,jumps_out}", "longjmp 3\n").stdout == "ready\n3\n"
    assert flow("t.tn") == ">catches >jumps_out <catches"


@pytest.mark.heavy
@pytest.mark.parametrize("build", ["g++ -O2", "g++ -O0", "clang++ -Os", "g++ -O2 -s -rdynamic"])
def test_cxx_names_and_exceptions(lab, build):
    run(*build.split(), "-o", "cart", CART)
    result = trace("methods=shop::*", "", "./cart")
    assert result.stdout == "caught 1, total 12\n"
    add, add_many = "shop::Cart::add(int)", "shop::Cart::add(int, char const*)"
    check, twice = "shop::checkout(shop::Cart&, int)", "shop::twice<long>(long)"
    assert flow("t.tn") == (
        f">{check} >{add_many} >{add} <{add} <{add_many} <{check} "
        f">{check} >{add_many} >{add} <{check} >{twice} <{twice}"
    )
    # A span's name is read back whole, commas and all.
    chosen = records("--only", "mt.*add?int??char*?", "t.tn")
    assert [hit["type"] for hit in chosen] == ["entry", "exit", "entry"]


@pytest.mark.heavy
def test_overloads_are_chosen_by_their_parameters(lab):
    run("g++", "-O2", "-o", "cart", CART)
    trace("methods={*::add,!{*::add(int, *)}}", "", "./cart")
    assert {hit["text"] for hit in records("t.tn")} == {"shop::Cart::add(int)"}


@pytest.mark.heavy
def test_go_is_refused(lab):
    (lab.folder / "note").write_text("Go")
    run("objcopy", "--add-section", ".go.buildinfo=note", CALLS, "gopher")
    result = tracenote("run", "-X", "methods=main.main", "./gopher", status=1)
    assert_one_line_error(result, "gopher: it is Go", "goroutines")
    assert result.stdout == ""
    program = lab.start(lab.folder / "gopher")
    assert_one_line_error(
        tracenote("attach", "-p", program.pid, "-X", "methods=leaf", status=1), "it is Go"
    )
    tracer = lab.attach(program, "-X", "count=calls.leaf")
    assert "it is Go" in tracer.set("count=mt,trigger=method{leaf,snap}", status=None).stderr
    program.ask("repeat 2")
    assert tracer.counts() == {"calls.leaf": 2}


@pytest.mark.heavy
def test_options_that_would_do_nothing_say_so(lab):
    shutil.copy(PROGRAMS / "calls/calls-split", "bare")
    assert (
        "no function that can be traced matches leaf" in trace("methods=leaf", "", "./bare").stderr
    )
    tracer = lab.attach(lab.start("calls/calls"), "-X", "count=calls")
    assert "name functions with methods=" in tracer.set("print=mt,none=mt").stderr
    assert "nothing selects the functions that match leaf" in tracer.set("methods=leaf").stderr
    assert "is not recorded" in tracer.set("trigger=tpnid{calls.leaf,stacktrace}").stderr
    tracer.set("methods=middle,count=calls.none_such", status=2)
    assert not any(name.startswith("mt.middle") for name in tracer.counts())
    assert tracer.set("methods=outer,count=mt.outer").stderr == ""


@pytest.mark.heavy
def test_a_glob_leaves_out_the_c_library_and_a_name_does_not():
    trace("methods={fget*,usleep},count=mt", "nap 0\n")
    assert info("t.tn")["counts"] == {"mt.usleep__entry": 1, "mt.usleep__exit": 1}


@pytest.mark.heavy
@pytest.mark.unsanitized
def test_calls_are_counted_exactly_while_links_are_replaced(lab):
    program = lab.start("calls/calls")
    tracer = lab.attach(program, "-X", "methods={leaf,shape_loop},count=mt")
    program.tell("repeat 200000\nloop 200000")
    for options in ["methods=outer", "methods=!outer"] * 2:
        tracer.set(options)
    assert (program.line(), program.line()) == ("200000", "0")
    counts = tracer.counts()
    assert counts["mt.leaf__entry"] == counts["mt.leaf__exit"] == 200000
    assert counts["mt.shape_loop__entry"] == counts["mt.shape_loop__exit"] == 1
    tracer.signal(signal.SIGINT)
    tracer.finish()


def trace_throws(options, last_sleep_ms=0):
    """The program ends in a crash, and so with a snap."""
    run("g++", "-O0", "-o", "throws", CART.with_name("throws.cc"))
    command = ["-X", f"methods={{descend,parse}},{options}", "./throws", last_sleep_ms]
    return tracenote("run", "-o", "t.tn", *command, status=128 + signal.SIGABRT)


@pytest.mark.heavy
def test_calls_that_throw_are_paired_by_their_place_on_the_stack(lab):
    printed = trace_throws("maximal=mt,iprint=mt").stderr
    columns = [line.index("> ") for line in printed.split("\n") if "__entry" in line]
    assert [column - columns[0] for column in columns] == [0, 1, 2] + [0] * 40
    hits = records("t.tn")
    assert {hit["text"] for hit in hits} == {"descend", "parse"}
    assert not any(hit["args"] for hit in hits)

    assert "stack_pointer" not in export("chrome", "t.tn")
    nodes = {node["name"]: node for node in report("t.tn")}
    parse, descend = nodes["mt.parse"], nodes["mt.descend"]
    assert (parse["count"], parse["cut"], parse["children"]) == (20, 20, [])
    assert (descend["count"], descend["cut"]) == (1, 0) and descend["value_ns"] >= 20_000_000
    (snap,) = lab.snaps()
    assert info(snap)["open_spans"] == []

    script = (
        "span:mt:descend { @long = sum(duration >= 20000000); } span:mt:* { @whole = count(); }"
    )
    answer = tracenote("query", "-e", script, "-r", "t.tn").stdout
    assert "@long: 1\n" in answer and "@whole: 21\n" in answer


@pytest.mark.heavy
def test_a_call_that_has_thrown_is_not_slow(lab):
    trace_throws("maximal=mt,trigger=slow{mt.*,500ms,snap}", last_sleep_ms=700)
    first, *_, last = records("t.tn")
    assume(milliseconds_between(first, last) < 500)
    (snap,) = lab.snaps()
    assert "SIGABRT" in info(snap)["snap_reason"]


@pytest.mark.heavy
def test_an_exit_never_pairs_with_an_entry_on_another_stack(lab):
    run("gcc", "-O0", "-o", "switches", CART.with_name("switches.c"))
    trace("methods=step,maximal=mt", "", "./switches")
    assert flow("t.tn") == ">step >step <step <step"
    (outer,) = report("t.tn")
    assert outer["count"] == 1
    assert [(inner["count"], inner["cut"]) for inner in outer["children"]] == [(0, 1)]
