"""The span: probe, live and over a trace, on workloads whose spans are known."""

import json
import random

import pytest

from harness import PROGRAMS, ROOT, run, tracenote, wait_until

WORKLOAD = (PROGRAMS / "query_spans").resolve()
SHOW = 'span:job:* { printf("%s: %d\\n", text, duration); }'
NESTED = [
    "second: 20",
    "first of 2: 100",
    "1.5 changed: 0",
    "depth 2: 1",
    "depth 1: 3",
    "depth 0: 5",
]


def lines(result):
    return [line for line in result.stdout.split("\n") if line]


def live(script, mode, *flags, **options):
    return tracenote("query", "-q", "-c", f"{WORKLOAD} {mode}", *flags, "-e", script, **options)


def replay(script, *flags, **options):
    return tracenote("query", "-r", "t.tn", *flags, "-e", script, **options)


def record(mode, *flags, program=WORKLOAD):
    tracenote("run", "-o", "t.tn", *flags, program, *mode.split())


def both(script, mode, *flags):
    """The lines that it gives live and over a trace, which must be the same, with no warning."""
    record(mode, *flags)
    results = live(script, mode, *flags), replay(script)
    assert lines(results[0]) == lines(results[1])
    assert results[0].stderr == results[1].stderr == ""
    return lines(results[0])


def test_nesting_recursion_and_strings_from_the_entry():
    assert both(SHOW, "nest") == NESTED


@pytest.mark.heavy
def test_arguments_predicates_and_other_probes_on_the_same_sites():
    script = """span:job:step /duration > 10/ { $n = 3; print((args.name, str(arg0), str(args.name, $n))); }
        span:job:walk /args.depth < 2/ { @[probe] = sum(duration * (arg0 + 1)); }
        span:job:walk { for ($i : 0..args.depth) { @turns++; } }
        usdt:job:walk__exit { @exits = count(); }
        span:job:task { }"""
    assert both(script, "nest") == [
        "(second, second, sec)",
        f"@[span:{WORKLOAD}:job:walk]: 11",
        "@exits: 3",
        "@turns: 3",
    ]


def test_durations_by_the_clock_and_failures():
    script = """span:job:nap /args.ms/ { print(duration >= 20000000 && duration < 20000000000); }
        span:job:nap, span:job:doomed { print(failed); }
        span:job:queued { print(duration / 10000000000 + (duration % 10000000000 > 9000000000)); }"""
    assert both(script, "time") == ["0", "1", "0", "1", "5"]


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_entries_and_exits(seed):
    letters = "".join(random.Random(seed).choices("ABCabc", [3, 3, 3, 2, 2, 2], k=2000))
    stack, expected = [], []
    for at, letter in enumerate(letters):
        if letter.isupper():
            stack.append((letter.lower(), at))
        elif letter in dict(stack):
            while (span := stack.pop())[0] != letter:
                pass
            expected.append(f"{span[1]}: {at - span[1]}")
    assert both(SHOW, f"spell {letters}") == expected


@pytest.mark.heavy
def test_a_length_that_is_only_known_at_the_exit():
    script = "span:job:step { $n = 3; print(str(str(arg0), $n)); }"
    assert both(script, "nest") == ["sec", "cha"]
    assert "read it whole first" in replay(script.replace("str(arg0)", "arg0"), status=1).stderr


@pytest.mark.heavy
def test_a_return_on_another_stack_closes_no_call():
    source = (ROOT / "tests/programs/calls/switches.c").read_text()
    run("gcc", "-xc", "-", "-o", "two", input=source.replace("setcontext(&contexts[1])", "step(0)"))
    record("", "-X", "methods=step,maximal=mt", program="./two")
    assert lines(replay("span:mt:step { @ = count(); }")) == ["@: 1"]


@pytest.mark.heavy
def test_totals_agree_with_the_report():
    script = "span:job:a { @n = count(); @ns = sum(duration); }"
    assert both(script, "spell ABbCcaAaABba") == ["@n: 3", "@ns: 9"]
    [root] = json.loads(tracenote("report", "--tree", "--json", "t.tn").stdout)
    assert (root["name"], root["count"], root["value_ns"]) == ("job.a", 3, 9)


def test_a_thread_that_ends_frees_its_spans():
    result = live(SHOW, "threads 20", "--map-keys", "4")
    assert lines(result) == ["depth 0: 1"] and result.stderr == ""


@pytest.mark.heavy
def test_a_span_does_not_cross_a_thread_a_fork_or_an_exec():
    assert both(SHOW, "threads 20") == ["depth 0: 1"]
    record("processes", "--follow")
    assert lines(live(SHOW, "processes", "--follow")) == ["depth 0: 1", *NESTED]
    assert lines(replay(SHOW)) == ["depth 0: 1", *NESTED]


@pytest.mark.heavy
def test_spans_that_cannot_be_kept_are_counted():
    script = "span:job:walk { @n = count(); @wrong = sum(duration != 2 * (1099 - arg0) + 1); }"
    record("deep 1100")
    for result in live(script, "deep 1100"), replay(script):
        assert lines(result) == ["@n: 1024", "@wrong: 0"]
        assert "76 spans were left out, as 1024 others were open" in result.stderr
    result = live(script, "deep 1100", "--map-keys", "600")
    assert lines(result) == ["@n: 499", "@wrong: 0"]
    assert "601 spans were left out, as too many were open" in result.stderr


@pytest.mark.heavy
@pytest.mark.parametrize("cause", ["suspension", "gap"])
def test_a_span_in_a_trace_is_not_paired_across(lab, cause):
    workload = lab.start(lab.private_copy("query_spans"), "serve")
    tracer = lab.attach(workload, "-o", "t.tn", "-X", "maximal={job,plugin}")
    workload.ask("open 1")
    if cause == "suspension":
        tracer.command("suspend")
        workload.ask("close 2")
        workload.ask("open 3")
        tracer.command("resume")
    else:
        workload.ask(f"load {lab.private_copy('plugins/plugin.so')}")
        wait_until(lambda: tracer.status()["gaps"])
    for line in "close 10", "open 20", "close 27":
        workload.ask(line)
    tracer.interrupt()
    result = replay(SHOW)
    assert lines(result) == ["served: 7"] and "1 spans were left out" in result.stderr


@pytest.mark.heavy
def test_a_failure_probe_closes_each_span_that_it_names(lab):
    source = """#include <sys/sdt.h>
        int main(void) {
            char sql[] = "outer";
            STAP_PROBE1(db, query__start, sql);
            sql[0] = 'X';
            STAP_PROBE1(db, plan__start, "inner");
            STAP_PROBE1(db, sort__start, "unfinished");
            STAP_PROBE(db, abort);
            STAP_PROBE(db, abort);
            STAP_PROBE(db, sort__done);
            STAP_PROBE(db, plan__done);
            STAP_PROBE(db, query__done);
        }"""
    run("gcc", "-O1", "-xc", "-", "-o", "program", input=source)
    (lab.folder / "db.templates").write_text(
        "probe db:*__start\ntemplate %s\nprobe db:abort\ntype exception_exit\nspan query, plan\n"
    )
    script = "span:db:* { print((str(arg0), failed)); }"
    templates = ["--templates", "db.templates"]
    record("", *templates, program="./program")
    answer = tracenote("query", "-q", "-c", "./program", *templates, "-e", script)
    assert lines(answer) == lines(replay(script)) == ["(inner, 1)", "(outer, 1)"]


@pytest.mark.heavy
def test_a_span_in_a_library_that_is_loaded_later():
    command = f"{PROGRAMS}/puppet 'each dlopen {PROGRAMS}/plugins/span_plugin.so;plugin 7'"
    script = "span:late:work { @[args.word] = sum(args.value); }"
    result = tracenote("query", "-q", "-c", command, "-e", script)
    assert lines(result) == ["@[a word from a library]: 7"]


def test_the_deepest_loops_load_inside_a_span():
    script = """span:job:task /duration/ { @m[1] = 1; for ($a : 0..2) { for ($b : 0..2) {
        for ($k : @m) { $i = 0; while ($i++ < 2) { @n = sum(strcontains(probe, "job")); } } } }
        clear(@m); exit(); }"""
    assert both(script, "nest") == ["@n: 8"]


@pytest.mark.heavy
def test_listing_and_mistakes():
    record("nest", "-X", "maximal={job.walk,job.step__entry}")
    listed = tracenote("query", "-l", f"span:{WORKLOAD}:job:[st]*")
    assert lines(listed) == [f"span:{WORKLOAD}:job:{name}" for name in ("step", "task")]
    assert f"span:{WORKLOAD}:job:walk" in lines(tracenote("query", "-r", "t.tn", "-l", "span:*"))
    for script, words in [
        ("span:job:wlak { }", "did you mean `walk`"),
        ("span:job:walk__entry { }", "did you mean `walk`"),
        ("span:job:walk { print(args.dept); }", "no argument `dept`"),
        ("usdt:job:walk__exit { print(duration); }", "only a span probe has `duration`"),
    ]:
        assert words in live(script, "nest", status=1).stderr
        assert words in replay(script, status=1).stderr
    assert "the exit of this span is not recorded" in replay("span:job:step { }", status=1).stderr
