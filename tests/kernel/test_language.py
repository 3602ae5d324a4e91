"""The parts of the language that came after bpftrace 0.17, in the tracer and in the kernel alike."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PLAIN_PROGRAMS, ROOT, TRACENOTE, Process, assert_one_line_error, light_form, tracenote, wait_until
from shipped import query

heavy = pytest.mark.heavy
REQUESTS = PLAIN_PROGRAMS / "requests"
HOOK = "usdt:web:get__entry"
PRELUDE = """#include <linux/socket.h>
    #define TWO (1 + 1)
    #define AGAIN (0 + 1)
    #define AGAIN 2
    #ifdef ENOENT
    #define IN_HEADER 1
    #endif
    #ifdef TWO
    #define CHOSEN "defined"
    #else
    #define CHOSEN "undefined"
    #endif
    #ifdef __x86_64__
    #define SYS_READ 0
    #else
    #define SYS_READ 63
    #endif
    struct pair { int a; int b; }
    macro size(x) { if comptime is_str(x) { strcap(x) } else if comptime is_ptr(x) { x->b } else { x + 0 } }
    macro add(a, b) { a + b }
    macro bump($value, @map) { $value++; @map[1] = count(); let $x = 5; }
"""
CASES = {
    "print((add(TWO, 3), CHOSEN, AF_INET6))": "(5, defined, 10)",
    "let $x = 1; bump($x, @m); print($x)": "2|@m[1]: 1",
    "let $x: uint8 = 255; $x++; print($x)": "0",
    "print((bswap(0x1234), bswap(0x0100007f), AGAIN, IN_HEADER))": "(13330, 2130706433, 2, 1)",
    "print((true, (bool)2, (bool)0))": "(1, true, false)",
    'print(if (pid) { "a" } else { "bcd" }); print(0 ?: 2); print({ let $x = 3; $x * 2 })': "a|2|6",
    '$r = (a = 1, b = "x"); print($r.b); print(1ms)': "x|1000000",
    'print(ntop(AF_INET, 0x0100007f)); print(ntop(pton("fe80::1")))': "127.0.0.1|fe80::1",
    "print((bswap((uint16)0x1234) == 0x3412, bswap((uint32)1)))": "(1, 16777216)",
    "print(strerror(-ENOENT)); print(signal_name(9)); print(username)": "No such file or directory|Killed|root",
    'print((strlen("hello world"), strstr("abc", "c"), str_concat("ab", "cde")))': "(11, 2, abcde)",
    "print(TCP_CLOSE); @[TCP_LISTEN] = 1": "TCP_CLOSE|@[TCP_LISTEN]: 1",
    "print((nsecs(tai) > nsecs(boot), nsecs(monotonic) > 0))": "(1, 1)",
    "@m[1] = 2; let $v; print(find(@m, 1, $v)); print($v); delete(@m, 1)": "true|2",
    'print(size("abc")); print(size(70)); print(syscall_name(SYS_READ))': "4|70|read",
    "$x = (uint8)1; let $y: typeof($x) = 255; $y++; print(($y, (typeof($x))257, sizeof(typeof($x))))": "(0, 1, 1)",
    'print((is_ptr((int8 *)1), is_integer("a"), is_literal(pid), is_unsigned_integer(-1)))':
        "(true, false, false, false)",
    'static_assert(sizeof(int16) == 2 && "a" != "b", "no"); if comptime 0 { @never = 1; } print(comptime 1 + 2)': "3",
    "$p = &((struct pair *)64)->b; print(((uint64)$p, (uint64)container_of($p, struct pair, b)))": "(68, 64)",
    '@[buf("hi", 3)] = 1; $s = "abc"; print(buf($s, 2) == buf("ab", 2))': "1|@[hi\\x00]: 1",
    'print(((bool)"a", (bool)"", (bool[2])(uint16)1, sizeof((string[9])"hi")))': "(true, false, [true,false], 9)",
    "let $p: struct pair; print($p); $b = (bool)1; $b += 4; print($b)": "{ .a = 0, .b = 0 }|5",
    "@ = { let $x = 4; { sum($x) } }; @ = sum(1)": "@: 5",
    "print((usermode, syscall_name(__NR_openat), SYS_close == __NR_close, signal_name(0)))":
        "(1, openat, 1, Unknown signal 0)",
}

# What bpftrace 0.17 and 0.27.1 print.
DIALECTS = {
    'print((true, pid > 0, !pid, 1 && 2, strcontains("ab", "b")))':
        ("(1, 1, 0, 1, 1)", "(true, true, false, true, true)"),
    "@m[1 < 2] = 3; print(has_key(@m, true))": ("1|@m[1]: 3", "true|@m[true]: 3"),
    "$p = (int32 *)50; print(($p, 1)); @p = $p + 1": ("(50, 1)|@p: 54", "(0x32, 1)|@p: 0x36"),
    "@e[ONE] = ONE": ("@e[1]: 1", "@e[ONE]: ONE"),
    "@[18446744073709551615] = 9223372036854775808":
        ("@[-1]: -9223372036854775808", "@[18446744073709551615]: 9223372036854775808"),
    "$a = -10; print(($a < (uint32)2, ($a < 0) - 2 + (uint32)0, -9223372036854775808))":
        ("(0, 18446744073709551615, -9223372036854775808)", "(true, -1, -9223372036854775808)"),
    '$s = "abcdef"; print((str($s, 3), str("abcdef", 3)))': ("(abc, abc)", "(ab, abc)"),
    "@ = stats(3)": ("@: count 1, average 3, total 3", "@: { .count = 1, .average = 3, .total = 3 }"),
    "if (!pid) { @ = count(); }": ("@: 0", ""),
}


def ask(script, *flags, words="serve", **options):
    return query(script, f"{REQUESTS} {words}", *flags, **options)


@pytest.mark.parametrize("probe", light_form([HOOK, "BEGIN"]))
@pytest.mark.parametrize("body", light_form(CASES, every=8))
def test_a_statement(body, probe):
    result = ask(f"{PRELUDE}{probe} {{ {body}; }}")
    assert ("|".join(result.lines), result.stderr) == (CASES[body], "")


@heavy
@pytest.mark.parametrize("probe", ["BEGIN", HOOK])
@pytest.mark.parametrize("body", DIALECTS)
def test_each_dialect_prints_as_its_bpftrace(body, probe):
    script = f"enum {{ ONE = 1 }}; {probe} {{ {body}; }}"
    assert tuple("|".join(ask(script, *flags).lines) for flags in ([], ["--dialect", "0.27"])) == DIALECTS[body]


@heavy
@pytest.mark.parametrize("dialect, lines", [("0.17", ["abc", "ab", "ab", "abc"]),
                                            ("0.27", ["abcd~~~~~~", "a", "a", "abc"])])
def test_each_dialect_cuts_strings_as_its_bpftrace(dialect, lines):
    script = """config = { max_strlen = 4; str_trunc_trailer = "~~~~~~" }
        uprobe:libc:open /strncmp(str(arg0), "abc", 3) == 0/ { $n = 2; print(str(arg0));
        print(str(arg0, 2)); print(str(arg0, $n)); }"""
    found = ask(script, "--dialect", dialect, words="abcdefgh abc").lines
    assert found[:4] == lines


@heavy
def test_a_relative_pattern_finds_the_commands_file(lab):
    lab.private_copy(REQUESTS)
    for pattern in ("./req*", "req*", f"../{lab.folder.name}/req*"):
        assert query(f"usdt:{pattern}:web:get__entry {{ @ = count(); }}", "./requests serve").lines == ["@: 1"]


@heavy
def test_commands_that_wait_are_dropped_once_the_query_is_stopped(lab):
    script = HOOK + ' { unroll(100) { system("touch begun; sleep 1"); } } END { system("echo end"); }'
    process = lab.start(REQUESTS)
    tracer = lab.keep(Process(TRACENOTE, "query", "--unsafe", "-p", process.pid, "-e", script, stderr=subprocess.PIPE))
    assert "Attaching" in tracer.line()
    process.tell("serve")
    wait_until(Path("begun").exists)
    tracer.signal(signal.SIGINT)
    output, errors = tracer.finish()
    assert output.split() == ["end"] and "commands of system() were not run" in errors


@heavy
def test_the_new_dialect_announces_its_probes_and_ends_with_nothing_to_wait_for():
    arguments = "query", "--dialect", "0.27", "-e", "begin { print((name = probe, word = $1)); @ = hist(0); }", "hi"
    assert tracenote(*arguments).stdout.startswith("Attached 1 probe\n{ .name = begin, .word = hi }\n\n\n@:\n[0] ")
    assert tracenote(*arguments, "--json").stdout.split("\n")[:2] == [
        '{"type": "attached_probes", "count": 1, "data": {"probes": 1}}',
        '{"type": "value", "data": {"name": "begin", "word": "hi"}}',
    ]


@heavy
@pytest.mark.parametrize("probe, shown", [
    ("usdt:shop:order /args.id == 0/",
     "{ .id = 0, .name = ada, .delta = -200, .total = -25.0, .ratio = 0.0, .arg5 = 1 }"),
    ("span:shop:checkout /args.id == 2/", "{ .id = 2 }"),
])
def test_args_alone_is_a_record_of_them_all(probe, shown):
    script, program = probe + " { $all = args; print($all); }", PLAIN_PROGRAMS / "query_workload"
    tracenote("run", "-o", "t.tn", program)
    assert query(script, program).lines == [shown] == [tracenote("query", "-qr", "t.tn", "-e", script).stdout.strip()]
    assert ask("usdt:web:get__exit { @[args] = 1; }").lines == ["@[{  }]: 1"]
    assert "has no arguments" in ask("BEGIN { print(args); }", status=1).stderr


@heavy
def test_bpftraces_flags_and_variables(monkeypatch):
    script = 'BEGIN { warnf("odd"); print(ENOENT); cat("note"); exit(); }'
    Path("note").write_text("abc")
    monkeypatch.setenv("BPFTRACE_MAX_CAT_BYTES", "2")
    result = ask("config = { max_cat_bytes = 1 }" + script, "-v", "-k", "--no-warnings", "--include", "errno.h")
    assert result.lines == ["2", "ab"] and "odd" not in result.stderr
    assert "own definitions" in ask(script, "--include", "note", status=2).stderr
    monkeypatch.setenv("BPFTRACE_STACK_MODE", "fancy")
    assert "BPFTRACE_STACK_MODE is ignored" in ask(script, "--include", "/usr/include/errno.h").stderr


@heavy
def test_a_dry_run_attaches_and_runs_nothing():
    result = ask(f"BEGIN {{ print(1); }} {HOOK} {{ print(2); @ = 3; }} END {{ print(4); }}", "--dry-run")
    assert (result.lines, result.stderr) == ([], "")
    for probe in ("BEGIN", "tracepoint:sched:sched_switch", "uprobe:libc:open"):
        assert query(probe + " { }", "touch ran", "--dry-run").stderr == "" and not Path("ran").exists()
    assert "no argument" in ask(f"{HOOK} {{ print(args.absent); }}", "--dry-run", status=1).stderr


@pytest.mark.parametrize("case", light_form([("self:signal:SIGUSR1 { print(@ + 1); }", "8"), ("", "@: 7")]))
def test_sigusr1_prints_the_maps_or_runs_its_block(lab, case):
    more, shown = case
    tracer = lab.keep(Process(TRACENOTE, "query", "-e", "$1 { @ = 7; } interval:s:1000 { } " + more, "BEGIN"))
    assert "Attaching" in tracer.line()
    tracer.signal(signal.SIGUSR1)
    assert tracer.line() == shown
    tracer.signal(signal.SIGINT)
    assert tracer.finish()[0].split() == ["@:", "7"]


@heavy
def test_end_names_an_address_of_the_traced_process():
    script = 'uprobe:libc:getpgid { @ = reg("ip"); } END { print(usym(@ + 0)); clear(@); }'
    assert [line.lstrip("_").removeprefix("GI___") for line in ask(script).lines] == ["getpgid"]
    assert "-p or -c" in tracenote("query", "-e", "END { print(usym(1)); }", status=1).stderr


@heavy
@pytest.mark.parametrize("probe", ["BEGIN", HOOK])
def test_a_histogram_with_finer_buckets(probe):
    rows = ask(probe + " { @ = hist(16, 2); @ = hist(19, 2); @ = hist(27, 2); }").lines[1:]
    assert [row.split("|")[0].split() for row in rows] == [
        ["[16,", "20)", "2"], ["[20,", "24)", "0"], ["[24,", "28)", "1"]
    ]


@heavy
@pytest.mark.parametrize("probe", ["BEGIN", HOOK])
def test_a_time_series(probe):
    rows = ask(probe + ' { unroll(3) { @ = tseries(7, 1000s, 2, "sum"); } }').lines
    assert any(row.endswith(" 21") for row in rows[2:])


@heavy
def test_a_config_block():
    script = "config = { max_map_keys = 2; print_maps_on_exit = 0 }" + HOOK + " { for ($i : 0..5) { @[$i] = 1; } }"
    result = ask(script)
    assert result.lines == [] and "3 " in result.stderr and "full" in result.stderr


@heavy
def test_output_goes_to_a_file_and_cat_shows_one():
    Path("note").write_text("plain \x1b[2J\n")
    assert ask(HOOK + ' { cat("%s", "note"); }', "-o", "out", "-B", "none").lines == []
    assert Path("out").read_text().strip() == "plain \\x1b[2J"


@heavy
@pytest.mark.parametrize("call", ['system("touch made")', "signal(9)"])
def test_harm_needs_unsafe(call):
    assert "--unsafe" in ask(f"{HOOK} {{ {call}; }}", status=None).stderr
    assert not Path("made").exists()


@heavy
@pytest.mark.parametrize("code", ["echo %s", "echo '%s'", 'echo \\"%s\\"', "f() { echo %s; }; f other"])
def test_traced_text_is_never_shell_code(lab, code):
    text = """a'; touch made; "$(touch made)" `touch made` *"""
    process = lab.start(REQUESTS)
    script = f'uprobe:libc:open {{ system("{code}", str(arg0)); exit(); }}'
    tracer = lab.keep(Process(TRACENOTE, "query", "--unsafe", "-p", process.pid, "-e", script))
    assert "Attaching" in tracer.line()
    process.ask(text)
    assert tracer.finish()[0].strip() == text and not Path("made").exists()


@heavy
@pytest.mark.parametrize("script, words", [
    ('BEGIN { system("echo $(basename %s)", comm); }', "could parse"),
    ('BEGIN { system("echo %s %s", "$((", comm); }', "could parse"),
    ("#if 0\nmacro f() { 1 }\n#endif\nBEGIN { }", "under #if"),
    ("macro f() { 1 } macro f() { 2 } BEGIN { }", "twice"),
    ("#define A 1 \\\n + 2\nBEGIN { }", "join the lines"),
    ("BEGIN { let $x: uint8 = 300; }", "255"),
    ("#if 0\n#else\n#else\n#endif\nBEGIN { }", "already has an #else"),
    ("#if 1\n#else\n#else\n#endif\nBEGIN { }", "already has an #else"),
    ('BEGIN { static_assert(1 > 2, "too small"); }', "too small"),
    ('BEGIN { fail("%s of %d", "one", 2); }', "one of 2"),
    ("BEGIN { if comptime pid { } }", "must be a constant"),
    ("BEGIN { $x = 1; print(&$x); }", "has no address"),
    ('BEGIN { print((string[3])"abcdef"); }', "may take 7 bytes"),
])
def test_what_would_be_wrong_is_refused(script, words):
    assert words in ask(script, "--unsafe", status=1).stderr


@heavy
def test_files_that_cannot_be_used_are_named():
    Path("s.bt").write_text(script := 'BEGIN { cat("."); exit(); }')
    assert "would overwrite" in tracenote("query", "-o", "s.bt", "s.bt", status=1).stderr
    assert Path("s.bt").read_text() == script and "Is a directory" in tracenote("query", "s.bt").stderr
    shutil.copy(ROOT / "tests/kept/trace-1.tn", "t.tn")
    assert "is a trace" in tracenote("query", "-o", "t.tn", "s.bt", status=1).stderr
    assert_one_line_error(tracenote("query", "-o", "/dev/full", "-e", "BEGIN { print(1); exit(); }", status=1), "space")


@heavy
def test_a_command_that_hangs_does_not_keep_the_query_from_ending(lab):
    script = 'BEGIN { system("echo begun; touch begun; exec sleep 1000"); } interval:s:1000 { }'
    tracer = lab.keep(Process(TRACENOTE, "query", "-q", "--unsafe", "-e", script, stderr=subprocess.PIPE))
    wait_until(Path("begun").exists)
    tracer.signal(signal.SIGTERM)
    output, errors = tracer.finish()
    assert output.strip() == "begun" and "has not waited" in errors


@heavy
def test_a_signal_reaches_the_process(lab):
    process = lab.start(REQUESTS)
    script = HOOK + ' { signal("SIGUSR1"); }'
    tracer = lab.keep(Process(TRACENOTE, "query", "--unsafe", "-p", process.pid, "-e", script, stderr=subprocess.PIPE))
    assert "Attaching" in tracer.line()
    process.tell("serve")
    process.finish(-signal.SIGUSR1)


@heavy
def test_span_and_label_are_the_same_over_a_trace():
    script = "uprobe:libc:getpgid { @[span] = count(); }"
    assert ask(script).lines == ["@[web.lookup]: 4", "@[web.get]: 10", "@[]: 17"]
    script = "span:web:* { print((span, label)); } usdt:web:lookup__exit { print(span); }"
    tracenote("run", "-o", "t.tn", REQUESTS, "serve")
    replayed = tracenote("query", "-qr", "t.tn", "-e", script).stdout.split()
    assert replayed == " ".join(ask(script).lines).split() and "(web.get," in replayed
