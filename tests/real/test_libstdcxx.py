"""C++ exceptions, through the probes in Debian's libstdc++."""

from pathlib import Path

import pytest

from harness import records, run, tracenote


@pytest.mark.parametrize("flags", [[], ["-static-libstdc++", "-s"]], ids=["shared", "static"])
def test_a_throw_has_the_name_of_its_type(flags):
    run("g++", "-O2", *flags, "-o", "thrower", Path(__file__).with_name("thrower.cc"))
    tracenote("run", "-o", "trace.tn", "-X", "maximal=libstdcxx", "./thrower")
    found = records("trace.tn")
    types = [
        "int",
        "shop::sold_out<unsigned long>",
        "(anonymous namespace)::local",
        "std::out_of_range",
    ]
    assert [(each["name"], each["args"][1]) for each in found] == [
        *((name, thrown) for thrown in types for name in ("throw", "catch")),
        ("rethrow", "std::out_of_range"),
        ("catch", "std::out_of_range"),
    ]
    assert [each["type"] for each in found] == ["exception", "event"] * 5
    assert found[0]["text"] == f"object {found[1]['args'][0]} of type int"
    script = "usdt:libstdcxx:throw { print(args.type); @[args.type] = 1; }"
    live = tracenote("query", "-q", "-c", "./thrower", "-e", script).stdout.split("\n")
    assert live[:4] == types and sorted(live[4:]) == sorted(
        tracenote("query", "-r", "trace.tn", "-e", script).stdout.split("\n")[4:]
    )
    script = "usdt:libstdcxx:rethrow { print(text); }"
    assert "of type std::out_of_range" in tracenote("query", "-c", "./thrower", "-e", script).stdout
