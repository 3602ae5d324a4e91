"""The same program, built by each compiler and linker in each form, records the same."""

import pytest

from harness import BUILD, TRACENOTE, light_form, records, run
from lanes import NO_CAPABILITIES

# The sanitized build leaves these programs out, as they test the header and not the tracer.
pytestmark = [pytest.mark.unsanitized, pytest.mark.kernel_way]
BUILDS = sorted(path for path in (BUILD / "tests/matrix").glob("*") if path.suffix != ".so")
EXPECTED = [
    "before main",
    "",
    "names are not expanded",
    "-1 255 -300 4000000000 -5 18446744073709551615 a 1 7 1.5 -2.25 aXc",
    "5 -3 (nil) 4",
    '100% {a|b} $1 "q" \\ \aAB é é;#',
    "in 1",
    "enabled 1 1 0",
    "errno 2",
    "out",
    "inlined 1",
    "inlined 2",
    "2",
    "left 3",
    "right 4",
    *("outer 2", "", "ada", "2", "2", "8 bytes", "", "", "3", "0.1", "past 3 x", ""),
    *("keyed 3", "", "", "", "late"),
]
EXPECTED_IN_CPLUSPLUS = ["generic -2", "generic 6", "lambda 6", "a b 6", 'raw "\\n" (nil)']
EXPECTED_IN_CPLUSPLUS += ["throwing 6", "", "caught 6"]


def test_the_builds_are_there():
    assert len(BUILDS) >= 43


@pytest.mark.parametrize("program", light_form(BUILDS, 22), ids=lambda path: path.name)
def test_build(program):
    # Without BPF, every hit of these has to go through the lane. It exits with the number of arguments evaluated.
    is_fast = program.name.endswith("-fast")
    flags = ["--history-max", "1m", "--ring-size", "64k", "-o", "t.tn"]
    run(*NO_CAPABILITIES * is_fast, TRACENOTE, "run", *flags, program, status=1)
    found = records("t.tn")
    # The one plain USDT probe needs BPF.
    if is_fast:
        found.insert(EXPECTED.index("2"), {"text": "2"})
    assert [record["text"] for record in found] == EXPECTED + (
        EXPECTED_IN_CPLUSPLUS if "c++" in program.name else []
    )
    assert (found[2]["component"], found[2]["name"]) == ("linux", "unix")
    assert found[3]["args"] == [
        -1,
        255,
        -300,
        4000000000,
        -5,
        2**64 - 1,
        97,
        1,
        7,
        1.5,
        -2.25,
        "aXc",
    ]
    assert found[4]["args"] == [5, -3, "0x0", 4]
    assert [(r["name"], r["type"], r["level"], r["groups"]) for r in found[6:10]] == [
        ("span__entry", "entry", 3, []),
        ("trouble", "exception", 3, []),
        ("span__fail", "exception_exit", 3, []),
        ("span__exit", "exit", 5, ["net", "pay"]),
    ]
    assert found[10]["id"] == found[11]["id"]
    assert [r["container"] for r in found[10:12]] == [
        None,
        "half" if "shared" in program.name else None,
    ]
    assert [r["span_id"] for r in found[27:32]] == ["3", "3", "3", "3", "16"]
    marks = found[15:27]
    assert [(r["name"], r["type"]) for r in marks[:8]] == [
        ("outer__entry", "entry"),
        ("inner__entry", "entry"),
        ("user", "tag"),
        ("job__out", "link_out"),
        ("job__in", "link_in"),
        ("buffer", "alloc"),
        ("inner__exit", "exit"),
        ("outer__exit", "exit"),
    ]
    assert (marks[6]["level"], marks[6]["groups"]) == (4, ["deep"])
    assert [(r["unit"], r["multiplier"], r["incremental"]) for r in marks[8:10]] == [
        ("k%B", 1024, True),
        ("C", 1, False),
    ]
    assert [(r["args"], r.get("at_ns")) for r in marks[8:]] == [
        ([3], None),
        ([0.1], "1000"),
        ([3, "x"], "2000"),
        ([], "3000"),
    ]
