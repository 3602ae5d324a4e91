"""What `query` does with a script before it needs the kernel."""

from pathlib import Path

import pytest

from harness import PROGRAMS, capped, run, tracenote


@pytest.mark.parametrize("script, words", [
    ("BEGIN { $a = 1 $b = 2 }", "-e:1:16: expected `;`"),
    ("BEGIN {\n  print($x); }", "-e:2:9: $x has no value"),
    ("BEGIN { @a = 1; @a = count(); }", "another kind"),
    ('BEGIN { @a[1] = 1; @a["x"] = 1; }', "the key of @a is string here but int64"),
    ('BEGIN { printf("%s", 1); }', "%s cannot show int64"),
    ("struct a { struct a { int x; }; } BEGIN { }", "-e:1:8: struct a is defined twice"),
    ("BEGIN { print(1.5 + 1); }", "a float can only be"),
    ("BEGIN { print(nsec); }", "did you mean `nsecs`"),
    ("BEGIN { print(ctx); }", "bpftrace's `ctx` is not supported"),
    ('BEGIN { system("id"); }', "add --unsafe"),
    ("iter:task { }", "bpftrace's `iter` probes are not supported"),
    ('#include "mine.h"\nBEGIN { }', "`#include` takes only a <header>"),
    ("BEGIN { print(" + "(" * 5000, "nested more than 200 deep"),
    ("BEGIN { print(1" + "+1" * 5000 + ") }", "nested more than 200 deep"),
    ("BEGIN { " + "unroll(100) { " * 9 + "}" * 10, "too long"),
], ids=lambda text: text[:30])
def test_errors_have_a_place_and_a_caret(script, words):
    errors = tracenote("query", "-e", script, status=1).stderr
    assert words in errors and "^" in errors.splitlines()[-1]


@pytest.mark.parametrize("statements, expected", [
    (r'$s = "\033[1m"; printf("%.2s", $s); $s = "é"; printf(" %.1s", $s);', r"\x1b[ \xc3"),
    ("@ = lhist(9, 0, 10, 3);", "@: [9, ...) 1 |" + "@" * 52 + "|"),
    ("@[1] = 2.5; @[2] = -1.5; @[3] = -3.5; print(@, 2); clear(@);", "@[2]: -1.5 @[1]: 2.5"),
    ("@[-1.5] = 1; @[0.5] = 1; @[-2.5] = 1;", "@[-2.5]: 1 @[-1.5]: 1 @[0.5]: 1"),
])
def test_output(statements, expected):
    shown = tracenote("query", "-q", "-e", f"BEGIN {{ {statements} exit(); }}").stdout
    assert " ".join(shown.split()) == expected


def test_size_limit():
    Path("long.bt").write_text("BEGIN { }" + " " * 131072)
    assert "over 128 KiB" in tracenote("query", "long.bt", status=1).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_scripts_as_people_save_them(encoding, newline):
    Path("saved.bt").write_bytes(newline.join([
        "#!/usr/bin/env bpftrace", "#define TEN 10", "", "BEGIN // first", "{",
        '\tprintf("%d %s\\n", $1 * TEN, str($2));', "\texit();", "}", ""]).encode(encoding))
    assert tracenote("query", "-q", "saved.bt", "4", "x").stdout == "40 x\n\n\n"


def test_listing():
    path = PROGRAMS / "query_workload"
    assert tracenote("query", "-l", f"usdt:{path}:shop:*r*").stdout.split() == [
        f"usdt:{path}:shop:{name}" for name in ("checkout__entry", "order", "refund")]
    assert tracenote("query", "-l", f"uprobe:{path}:pri*").stdout == f"uprobe:{path}:price\n"


def test_a_name_that_would_demangle_to_gigabytes_is_left_as_it_is():
    doublings = "".join(f"S_IS{n}_S{n}_E" for n in "0123456789ABCDEFGHIJKLMNOPQRSTUV")
    name = f"_Z1f1AIiiE{doublings}"
    run("gcc", "-xc", "-", "-o", "program", input=f"void {name}(void) {{ }} int main() {{ }}")
    listed = capped("query", "-l", "uprobe:./program:_Z*", status=0)
    assert listed.stdout.startswith(f"uprobe:./program:{name[:200]}")
    assert "no function" in capped("query", "-l", "uprobe:./program:f(A*", status=1).stderr
