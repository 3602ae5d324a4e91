"""The same program, built by each compiler and linker in each form, records the same."""

import pytest

from harness import BUILD, records, tracenote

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
]
EXPECTED_IN_CPLUSPLUS = ["generic -2", "generic 6", "lambda 6", "a b 6", 'raw "\\n" (nil)']

pytestmark = pytest.mark.heavy


def test_the_builds_are_there():
    assert len(BUILDS) >= 32


@pytest.mark.parametrize("program", BUILDS, ids=lambda path: path.name)
def test_build(program):
    # It exits with the number of arguments that were evaluated.
    tracenote("run", "--history-max", "1m", "--ring-size", "64k", "-o", "t.tn", program, status=1)
    found = records("t.tn")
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
