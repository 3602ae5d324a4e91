"""Queries on live processes, and the same queries over traces of them."""

import os
import platform
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (
    BUILD,
    IN_VM,
    PROGRAMS,
    ROOT,
    TRACENOTE,
    Process,
    json_lines,
    process_state,
    run,
    texts,
    tracenote,
    wait_until,
)
from random_queries import Generator

WORKLOAD = PROGRAMS / "query_workload"
COUNT = "usdt:shop:order { @ = count(); }"
ONE_LINERS = re.findall(
    r"^tracenote query -p PID -e '(.*)'$", (ROOT / "docs/reference/queries.md").read_text(), re.M
)


def query(script, *flags, mode="", **options):
    return tracenote("query", "-q", "-c", f"{WORKLOAD} {mode}", *flags, "-e", script, **options)


def replay(script, trace, **options):
    return tracenote("query", "-r", trace, "-e", script, **options)


def lines(result):
    return [line for line in getattr(result, "stdout", result).split("\n") if line]


def record(*mode, options="maximal=all"):
    tracenote("run", "-X", options, "-o", "all.tn", "--", WORKLOAD, *mode)
    return "all.tn"


def start(lab, script, *flags):
    tracer = lab.keep(Process(TRACENOTE, "query", *flags, "-e", script, stderr=subprocess.PIPE))
    assert tracer.line().startswith("Attaching")
    return tracer


def stop(tracer):
    tracer.signal(signal.SIGINT)
    return lines(tracer.finish()[0])


def test_generated_programs_load_and_agree_with_replay():
    trace = record()
    for seed in range(int(os.environ.get("QUERY_SEEDS", 4 if IN_VM else 40))):
        program = Generator(seed).program()
        assert query(program).stdout == replay(program, trace).stdout, program


@pytest.mark.heavy
def test_arguments_by_name_and_text():
    script = """usdt:shop:order /args.total > 250.0 && args->ratio < 3/ { printf("%s\\n", text);
        print((args.name, args.delta / -10, args.ratio, (int64)args.total, args.arg5)); }"""
    assert (
        lines(query(script))
        == lines(replay(script, record()))
        == ["order 23 for bob: 3503, 262.50, 2.875, 24", "(bob, -350, 2.875, 262, 24)"]
    )


def test_awkward_strings_and_floats():
    script = """usdt:odd:string { print(args.string); } usdt:odd:real { print((args.single,
        args.real > 0, args.real == args.real, args.real == 0, (int64)args.real)); }"""
    result = query(script, mode="strings")
    assert result.stdout.split("\n")[:6] == ["untouched", "edge", "\\x1b[31mred", "x" * 256, "", ""]
    assert [line.split(", ", 1)[1] for line in lines(result)[4:]] == [
        "0, 0, 0, 0)",
        f"1, 1, 0, {2**63 - 1})",
        f"0, 1, 0, {-2**63})",
        "0, 1, 1, 0)",
        "1, 1, 0, 0)",
        "0, 1, 0, -2)",
        f"1, 1, 0, {2**63 - 1})",
    ]
    assert "1 reads of memory failed" in result.stderr and "1 strings were cut" in result.stderr
    assert replay(script, record("strings")).stdout == result.stdout


def test_totals_are_exact_and_clearing_loses_nothing():
    hits = 2000 if IN_VM else 50000
    # How often the maps are cleared during the flood is up to the scheduler.
    while count_clearings_in_flood(hits) <= 2:
        hits *= 2


def count_clearings_in_flood(hits):
    output = json_lines(
        query(
            """usdt:flood:hit { @count = count(); @sum = sum(arg0); @plain++;
        @max = max(arg0); @cleared[arg0 % 7] = count(); @zeroed = sum(1); }
        interval:ms:1 { print(@cleared); print(@zeroed); clear(@cleared); zero(@zeroed);
        @count = count(); @ticks++; }""",
            "--json",
            mode=f"threads 8 {hits}",
        ).stdout
    )

    def values(name):
        return [line["data"][name] for line in output if name in line["data"]]

    assert values("@count") == [8 * hits + values("@ticks")[0]]
    assert values("@plain") == [8 * hits] and values("@max") == [hits - 1]
    assert values("@sum") == [4 * hits * (hits - 1)]
    assert sum(sum(part.values()) for part in values("@cleared")) == 8 * hits
    assert sum(values("@zeroed")) == 8 * hits
    return len(values("@cleared"))


def test_full_maps_and_endless_loops_are_reported():
    result = query("usdt:shop:order { @[arg0] = 1; while (arg0 == 3) { } }", "--map-keys", "10")
    assert len(lines(result)) == 10
    assert "14 updates were dropped, as @ was full" in result.stderr
    assert "1 runs of a block were ended" in result.stderr


@pytest.mark.heavy
def test_lost_output_is_counted(lab):
    workload = lab.start("query_workload", "serve")
    tracer = start(
        lab, "usdt:shop:order { for ($i : 0..5000) { print(args.name); } }", "-p", workload.pid
    )
    workload.ask("run")
    output = stop(tracer)
    lost = sum(int(line.split()[1]) for line in output if line.startswith("Lost"))
    assert lost and lost + sum(not line.startswith("Lost") for line in output) == 24 * 5000


def test_functions_stacks_and_profiles():
    assert lines(
        query("uprobe:many { print((func, arg6, arg7)); } ur:many { print(retval); }")
    ) == ["(many, 7, 8)", "36"]
    assert re.findall(
        r"(\w+)\+\d", query("usdt:shop:refund { @[ustack(3)] = count(); }").stdout
    ) == ["order", "run_once", "main"]
    assert lines(query("profile:hz:199 { @[func] = count(); }", mode="spin"))[-1].startswith(
        "@[spin]: "
    )


def test_the_deepest_loops_load():
    script = """usdt:shop:order /arg0 == 2/ { @m[1] = 1; for ($a : 0..2) {
        for ($b : 0..2) { for ($k : @m) { $i = 0; while ($i++ < 2) { @u[ustack] = count();
        @n = sum(strcontains(args.name, "da")); } } } } clear(@m); }"""
    assert lines(query(script))[0] == "@n: 8"


@pytest.mark.heavy
def test_exit_stops_at_once_with_its_status():
    assert lines(
        query("usdt:shop:order { @ = count(); if (arg0 == 4) { exit(3); } }", status=3)
    ) == ["@: 5"]


@pytest.mark.heavy
def test_a_status_outlasts_a_probe_that_never_matched():
    assert "waiting" in query("usdt:late:word { } usdt:shop:order { exit(3); }", status=3).stderr


@pytest.mark.heavy
def test_a_status_outlasts_a_full_ring(lab):
    workload = lab.start("query_workload", "serve")
    script = "usdt:shop:refund { for ($i : 0..99999) { print(1); } if (arg0 == 20) { exit(3); } }"
    tracer = start(lab, script, "-p", workload.pid)
    tracer.signal(signal.SIGSTOP)
    wait_until(lambda: process_state(tracer.pid) == "T")
    workload.ask("run")
    tracer.signal(signal.SIGCONT)
    assert "messages were lost" in tracer.finish(3)[1]


def test_follow():
    assert lines(query(COUNT, "--follow", mode="fork")) == ["@: 72"]
    assert lines(query(COUNT, mode="fork")) == ["@: 0"]


@pytest.mark.heavy
def test_exe_and_bare_path(lab):
    copy = lab.private_copy("query_workload")
    tracers = [
        start(lab, COUNT, "--exe", copy),
        start(lab, f"usdt:{copy}:shop:order {{ @ = count(); }}"),
    ]
    run(copy)
    run(copy)
    assert [stop(tracer) for tracer in tracers] == [["@: 48"]] * 2


@pytest.mark.heavy
def test_library_loaded_later(lab):
    workload = lab.start("query_workload", "serve")
    tracer = start(lab, "usdt:late:word { @[args.word] = 1; exit(); }", "-p", workload.pid)
    plugin = str(PROGRAMS / "plugins/query_plugin.so")
    wait_until(lambda: workload.ask(plugin) and tracer.popen.poll() is not None)
    assert lines(tracer.finish()[0]) == ["@[a word from a library]: 1"]


def query_late(script, **options):
    command = f"{PROGRAMS}/puppet 'each dlopen {PROGRAMS}/plugins/span_plugin.so;plugin 7'"
    return tracenote("query", "-q", "-c", command, "-e", script, **options)


@pytest.mark.heavy
def test_maps_that_a_later_library_gives_their_types():
    script = """usdt:late:work__entry { @words[args.word] = 1; @values[1] = args.value;
            @raw[1] = str(arg0); @open[tid] = args.word; }
        usdt:late:work__exit { printf("%s\\n", @open[tid]); delete(@open[tid]); }
        END { print((len(@words), has_key(@values, 1), @raw[1]));
            clear(@words); delete(@values, 1); delete(@raw, 1); }"""
    assert lines(query_late(script)) == ["a word from a library", "(1, 1, a word from a library)"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    "late, early, words",
    [
        ("@[args.word] = 1", "uprobe:main { print(len(@)); }", "what @ holds is not known"),
        ("@[1] = args.word", "END { delete(@, 1); }", "it was read before this probe was found"),
        (
            "if (args.value) { @ = lhist(1, 0, 9, 1) }",
            "END { delete(@) }",
            "give that probe a path",
        ),
    ],
)
def test_a_map_that_is_needed_before_its_library(late, early, words):
    assert words in query_late(f"usdt:late:work__entry {{ {late} }} {early}", status=1).stderr


def test_probes_survive_exec_by_another_thread(lab):
    workload = lab.start(lab.private_copy("query_workload"), "serve")
    tracer = start(lab, "uprobe:many { print(arg0); exit(); }", "-p", workload.pid)
    assert workload.ask("exec") == "ready"
    wait_until(lambda: workload.ask("run") and tracer.popen.poll() is not None)
    assert lines(tracer.finish()[0]) == ["1"]


def test_pids_are_those_of_the_tracers_namespace():
    result = run(
        "unshare",
        "--pid",
        "--fork",
        "--mount-proc",
        TRACENOTE,
        "query",
        "-q",
        "-c",
        WORKLOAD,
        "-e",
        "usdt:shop:order { @[pid, tid] = count(); }",
    )
    assert lines(result) == ["@[3, 3]: 24"], "after the tracer and its helper"


@pytest.mark.heavy
def test_snap(lab):
    workload = lab.start("query_workload", "serve")
    lab.attach(workload, "-X", "maximal=shop.refund")
    tracer = start(lab, "usdt:shop:order /arg0 == 23/ { snap(); exit(); }", "-p", workload.pid)
    workload.ask("run")
    tracer.finish()
    assert texts(*lab.snaps())[-1] == "refund 20 for ada"
    assert lines(replay("usdt:shop:refund { @ = count(); }", *lab.snaps())) == ["@: 6"]


@pytest.mark.heavy
def test_the_first_interval_is_whole_however_long_the_start_takes():
    script = 'BEGIN { system("sleep 0.2"); } interval:ms:100 { print(elapsed); exit(); }'
    assert int(tracenote("query", "-q", "--unsafe", "-e", script).stdout) >= 300e6


@pytest.mark.heavy
def test_recorded_time_drives_intervals():
    result = replay(
        "usdt:shop:order { @last = elapsed; } interval:us:10 { @ticks = elapsed; }"
        " END { print(@ticks % 10000); print(elapsed - @ticks < 10000); }",
        record(),
    )
    assert lines(result)[:2] == ["0", "1"]


@pytest.mark.parametrize(
    "options, script",
    [
        ("maximal=shop.order", "usdt:shop:refund { @ = count(); }"),
        ("minimal=all", "usdt:shop:order { @ = sum(arg0); }"),
        ("maximal=all", "usdt:shop:order { @[ustack] = count(); }"),
        ("maximal=all", "usdt:shop:order { @[arg1] = count(); }"),
        ("maximal=all", "usdt:shop:item { @ = *arg0; }"),
    ],
)
@pytest.mark.heavy
def test_what_was_not_recorded_is_an_error(options, script):
    assert "not recorded" in replay(script, record(options=options), status=1).stderr


@pytest.mark.heavy
def test_mistakes_are_found_before_the_command_runs():
    assert (
        "-e:1:27: no argument `nmae`; shop:refund has id, name"
        in query("usdt:shop:refund { @[args.nmae] = count() }", status=1).stderr
    )
    assert "no function matches" in query("uprobe:./nowhere*:0x10 { }", status=1).stderr
    result = query("usdt:shop:ordre { }", mode="serve", status=1)
    assert "did you mean `order`" in result.stderr and not result.stdout


@pytest.mark.heavy
def test_one_liners(lab):
    def begin(script):
        # The example is too idle for a short profile. Its seventh cart is declined.
        is_profile = script.startswith("profile")
        command = f"{WORKLOAD} spin" if is_profile else BUILD / "examples/shop"
        script += "" if is_profile else " usdt:shop:checkout__exit /arg0/ { exit(); }"
        arguments = ("query", "-q", "-c", command, "-e", script)
        return lab.keep(Process(TRACENOTE, *arguments, stderr=subprocess.PIPE))

    assert len(ONE_LINERS) >= 20
    for script, running in [(script, begin(script)) for script in ONE_LINERS]:
        output, errors = running.finish()
        assert re.search("[1-9]", output) and not errors, script


@pytest.mark.heavy
def test_cplusplus_names_plain_floats_and_go(lab):
    source = """#include <sys/sdt.h>
        namespace shop { __attribute__((noipa)) int price(int n) { return n * 2; } }
        int main() {
            volatile float ratio = 1.5f;
            STAP_PROBE3(plain, call, &shop::price, shop::price(3), ratio);
        }"""
    run("g++", "-O1", "-xc++", "-", "-o", "program", input=source)
    on_return = 'uretprobe:"shop::price" { printf("%s %d\\n", func, retval); }'
    script = on_return + ' usdt:plain:call { printf("%s %.1f\\n", usym(arg0), args.arg2); }'
    assert lines(tracenote("query", "-q", "-c", "./program", "-e", script)) == [
        "shop::price(int) 6",
        "shop::price(int) 1.5",
    ]
    run("objcopy", "--add-section", ".go.buildinfo=program", "program", "go")
    assert "Go " in tracenote("query", "-c", "./go", "-e", on_return, status=1).stderr


@pytest.mark.heavy
def test_a_uretprobe_lets_an_exception_pass():
    source = """#include <cstdio>
        #define PLAIN __attribute__((noipa))
        namespace shop {
        PLAIN int price(int n) { if (n < 0) throw n; return n * 2; }
        PLAIN int passes_on(int n) { return price(n + 1); }
        }
        extern "C" PLAIN int in_c(int n) { return shop::price(n + 2); }
        int main() { try { shop::price(-1); } catch (int) { } return in_c(1) + shop::passes_on(1); }"""
    run("g++", "-O2", "-xc++", "-", "-o", "program", input=source)

    def ask(script, **options):
        return tracenote("query", "-q", "-c", "./program", "-e", script, **options)

    result = ask('uretprobe:"shop::*", uretprobe:in_c { print((func, retval)); }')
    assert lines(result) == ["(shop::price(int), 6)", "(in_c, 6)", "(shop::price(int), 4)"]
    assert "shop::passes_on(int) is left out" in result.stderr
    assert "the return of in_c is probed by replacing" in result.stderr
    assert "main+" in lines(ask('uretprobe:"shop::price" { print(ustack(1)); }'))[-1]
    assert "if an exception passes" in ask('uretprobe:"shop::passes_on" { }', status=1).stderr


@pytest.mark.heavy
def test_a_uretprobe_on_setjmp_is_refused():
    result = query("uretprobe:libc:_setjmp { }", status=1)
    assert "returns a second time" in result.stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the instructions are x86-64's")
def test_a_function_that_starts_with_a_vector_instruction_runs_as_before():
    if " avx " not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX")
    command = PROGRAMS / "query_vectors"
    script = "uprobe:vector_* { @[func] = sum(arg0); } uretprobe:vector_bits { @bits = retval; }"
    result = tracenote("query", "-q", "-c", command, "-e", script)
    assert lines(result) == [*lines(run(command)), "@[vector_bits]: 7", f"@bits: {0x3FF8 << 48}"]
    assert "vector_loop is left out" in result.stderr and "some kernels run wrongly" in result.stderr


@pytest.mark.heavy
def test_children_that_are_not_followed_are_named(lab):
    puppet = lab.start()
    child = lab.keep_pid(int(puppet.ask("spawn pause")))
    tracer = start(lab, "usdt:net:read { }", "-p", puppet.pid)
    assert f"such as {child}; add --follow" in tracer.line(tracer.popen.stderr)


@pytest.mark.heavy
def test_many_gaps_are_summed_up(lab):
    puppet, brief = lab.start(lab.private_copy()), lab.private_copy(name="brief")
    tracer = start(lab, "usdt:net:read { }", "-p", puppet.pid, "--follow")
    tracer.signal(signal.SIGSTOP)
    wait_until(lambda: process_state(tracer.pid) == "T")
    for _ in range(25):
        puppet.ask(f"fork exec {brief} tid")
    tracer.signal(signal.SIGCONT)
    puppet.finish()
    errors = tracer.finish()[1]
    assert errors.count("may have been missed for") == 10 and "missed 15 more times" in errors


@pytest.mark.heavy
def test_a_trace_is_queried_without_privileges(lab):
    os.chmod(record(), 0o644)
    command = lab.private_copy(TRACENOTE)
    answer = run(command, "query", "-r", "all.tn", "-e", COUNT, user="nobody")
    assert lines(answer) == lines(query(COUNT)) != []
