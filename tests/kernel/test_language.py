"""The parts of the language that came after bpftrace 0.17, in the tracer and in the kernel alike."""

import signal
import subprocess
from pathlib import Path

import pytest

from harness import PLAIN_PROGRAMS, TRACENOTE, Process, tracenote
from shipped import query

pytestmark = pytest.mark.heavy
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
}


def ask(script, *flags, words="serve", **options):
    return query(script, f"{REQUESTS} {words}", *flags, **options)


@pytest.mark.parametrize("probe", ["BEGIN", HOOK])
@pytest.mark.parametrize("body", CASES)
def test_a_statement(body, probe):
    result = ask(f"{PRELUDE}{probe} {{ {body}; }}")
    assert ("|".join(result.lines), result.stderr) == (CASES[body], "")


@pytest.mark.parametrize("probe", ["BEGIN", HOOK])
def test_a_histogram_with_finer_buckets(probe):
    rows = ask(probe + " { @ = hist(16, 2); @ = hist(19, 2); @ = hist(27, 2); }").lines[1:]
    assert [row.split("|")[0].split() for row in rows] == [
        ["[16,", "20)", "2"], ["[20,", "24)", "0"], ["[24,", "28)", "1"]
    ]


@pytest.mark.parametrize("probe", ["BEGIN", HOOK])
def test_a_time_series(probe):
    rows = ask(probe + ' { unroll(3) { @ = tseries(7, 1000s, 2, "sum"); } }').lines
    assert any(row.endswith(" 21") for row in rows[2:])


def test_a_config_block():
    script = "config = { max_map_keys = 2; print_maps_on_exit = 0 }" + HOOK + " { for ($i : 0..5) { @[$i] = 1; } }"
    result = ask(script)
    assert result.lines == [] and "3 " in result.stderr and "full" in result.stderr


def test_output_goes_to_a_file_and_cat_shows_one():
    Path("note").write_text("plain \x1b[2J\n")
    assert ask(HOOK + ' { cat("%s", "note"); }', "-o", "out", "-B", "none").lines == []
    assert Path("out").read_text().strip() == "plain \\x1b[2J"


@pytest.mark.parametrize("call", ['system("touch made")', "signal(9)"])
def test_harm_needs_unsafe(call):
    assert "--unsafe" in ask(f"{HOOK} {{ {call}; }}", status=None).stderr
    assert not Path("made").exists()


@pytest.mark.parametrize("code", ["echo %s", "echo '%s'", 'echo \\"%s\\"', "f() { echo %s; }; f other"])
def test_traced_text_is_never_shell_code(lab, code):
    text = """a'; touch made; "$(touch made)" `touch made` *"""
    process = lab.start(REQUESTS)
    script = f'uprobe:libc:open {{ system("{code}", str(arg0)); exit(); }}'
    tracer = lab.keep(Process(TRACENOTE, "query", "--unsafe", "-p", process.pid, "-e", script))
    assert "Attaching" in tracer.line()
    process.ask(text)
    assert tracer.finish()[0].strip() == text and not Path("made").exists()


@pytest.mark.parametrize("script, words", [
    ('BEGIN { system("echo $(basename %s)", comm); }', "could parse"),
    ('BEGIN { system("echo %s %s", "$((", comm); }', "could parse"),
    ("#if 0\nmacro f() { 1 }\n#endif\nBEGIN { }", "under #if"),
    ("macro f() { 1 } macro f() { 2 } BEGIN { }", "twice"),
    ("#define A 1 \\\n + 2\nBEGIN { }", "join the lines"),
    ("BEGIN { let $x: uint8 = 300; }", "255"),
])
def test_what_would_be_wrong_is_refused(script, words):
    assert words in ask(script, "--unsafe", status=1).stderr


def test_files_that_cannot_be_used_are_named():
    Path("s.bt").write_text(script := 'BEGIN { cat("."); exit(); }')
    assert "would overwrite" in tracenote("query", "-o", "s.bt", "s.bt", status=1).stderr
    assert Path("s.bt").read_text() == script and "Is a directory" in tracenote("query", "s.bt").stderr


def test_a_signal_reaches_the_process(lab):
    process = lab.start(REQUESTS)
    script = HOOK + ' { signal("SIGUSR1"); }'
    tracer = lab.keep(Process(TRACENOTE, "query", "--unsafe", "-p", process.pid, "-e", script, stderr=subprocess.PIPE))
    assert "Attaching" in tracer.line()
    process.tell("serve")
    process.finish(-signal.SIGUSR1)


def test_span_and_label_are_the_same_over_a_trace():
    script = "uprobe:libc:getpgid { @[span] = count(); }"
    assert ask(script).lines == ["@[web.lookup]: 4", "@[web.get]: 10", "@[]: 17"]
    script = "span:web:* { print((span, label)); } usdt:web:lookup__exit { print(span); }"
    tracenote("run", "-o", "t.tn", REQUESTS, "serve")
    replayed = tracenote("query", "-qr", "t.tn", "-e", script).stdout.split()
    assert replayed == " ".join(ask(script).lines).split() and "(web.get," in replayed
