"""Input at and past each limit, with the tracer's memory and CPU time capped."""

import subprocess
from pathlib import Path

import pytest

from crafted import chunk, save
from harness import ROOT, assert_one_line_error, build_plain_probes, capped, tracenote

MIB = 1 << 20
KEPT = (ROOT / "tests/kept/trace-1.tn").read_bytes()


def triggers(count):
    return ",".join(f"trigger=tpnid{{a.{number},snap}}" for number in range(count))


@pytest.mark.parametrize(
    "fits, too_much, words",
    [
        ("maxstringlength=4096", "maxstringlength=4097", "4096"),
        (triggers(32), triggers(33), "32"),
        ("count=a." + "b" * 317, "count=a." + "b" * 319, "320"),
        ("none," * 13107 + " ", "none," * 13108 + "none", "65536"),
        (
            ",".join(f"count=c{number}" for number in range(4096)),
            ",".join(f"count=c{number}" for number in range(4097)),
            "4096",
        ),
        ("count={a}", "count=" + "{" * 60000, "{"),
    ],
    ids=["string", "triggers", "item", "text", "selections", "nesting"],
)
def test_options(fits, too_much, words):
    assert "give the command" in capped("run", "-X", fits, status=2).stderr
    errors = capped("run", "-X", too_much, "true").stderr
    assert words in errors.splitlines()[0].replace(",", "") and len(errors) < 1000


@pytest.mark.parametrize(
    "command",
    [
        ["run", "-X", "properties=/dev/zero", "true"],
        ["run", "--templates", "/dev/zero", "true"],
        ["query", "/dev/zero"],
        ["format", "/dev/zero"],
        ["list", "/dev/zero"],
    ],
    ids=lambda command: " ".join(command),
)
def test_a_file_with_no_end(command):
    assert_one_line_error(capped(*command, status=1), "/dev/zero")


@pytest.mark.parametrize(
    "script, words",
    [
        ("BEGIN { " + "if (1) { " * 10000, "200 deep"),
        ("BEGIN { print(" + "-~" * 50000 + "1) }", "200 deep"),
        ("BEGIN { " + "while (1) { " * 5 + "}" * 6, "4"),
        ("BEGIN { } " * 513, "512"),
        ("BEGIN { " + "".join(f"@m{number} = 1; " for number in range(257)) + "}", "256"),
        ("BEGIN { unroll(101) { } }", "100"),
        ("BEGIN { " + "unroll(100) { " * 20 + "}" * 21, "too long"),
        (
            "BEGIN { $a = (1, 1); "
            + "".join(f"${'a' * (n + 1)} = (${'a' * n}, ${'a' * n}); " for n in range(1, 60))
            + "}",
            "4096",
        ),
        (
            "#define A0 1\n"
            + "".join(f"#define A{n + 1} A{n}+A{n}\n" for n in range(60))
            + "BEGIN { print(A60) }",
            "^",
        ),
    ],
    ids=["ifs", "operators", "loops", "blocks", "maps", "unroll", "code", "values", "macros"],
)
def test_scripts(script, words):
    Path("script.bt").write_text(script)
    errors = capped("query", "script.bt", status=1).stderr
    assert words in errors and len(errors) < 1000


def test_operands_past_the_twelfth_are_ignored():
    listed = capped("list", build_plain_probes(1, "8@$1 " * 10000), status=0).stdout
    assert "arg11 " in listed and "arg12" not in listed


@pytest.mark.parametrize(
    "fits, too_much",
    [("x" * 4096, "x" * 4097), ("%4096d", "%4097d"), ("%.4096d", "%.4097d")],
    ids=["length", "width", "precision"],
)
def test_templates(fits, too_much):
    for template, is_refused in ((fits, False), (too_much, True)):
        arguments = ", 1" * template.count("%")
        source = (
            f'#include <tracenote.h>\nvoid f(void) {{ TN_EVENT(a, b, "{template}"{arguments}); }}'
        )
        compiler = ["gcc", "-I", ROOT / "include", "-shared", "-fPIC", "-xc", "-o", "a.so", "-"]
        subprocess.run(compiler, input=source, text=True, check=True)
        assert ("4096" in capped("list", "a.so", status=int(is_refused)).stderr) == is_refused


@pytest.mark.parametrize("claimed_size", [4 * MIB, 1024 * MIB])
def test_a_chunk_that_unpacks_to_a_gigabyte_costs_only_itself(claimed_size):
    save(KEPT[:16] + chunk(0, b"", zeros=1024 * MIB, claimed_size=claimed_size) + KEPT[16:])
    result = capped("format", "--json", "t.tn", status=1)
    assert_one_line_error(result, "damaged in 1 place")
    assert result.stdout == tracenote("format", "--json", ROOT / "tests/kept/trace-1.tn").stdout
