"""scripts/check-structure, which `make lint` runs, on small trees that each have one fault."""

from pathlib import Path

import pytest

from harness import ROOT, run

SOUND = {
    "util/low.h": "int low(void);\n",
    "util/low.c": '#include "util/low.h"\nstatic const int one = 1;\nint low(void)\n{\n\treturn one;\n}\n',
    "cli/all.h": "int first(void);\nint second(void);\n",
    "cli/first.c": '#include "cli/all.h"\nint first(void)\n{\n\treturn second();\n}\n',
    "cli/second.c": '#include "cli/all.h"\n#include "util/low.h"\n'
    "int second(void)\n{\n\t/* first() calls this. */\n\treturn low();\n}\n",
}

FAULTS = {
    "a circle of calls through a shared header": (
        {"cli/second.c": '#include "cli/all.h"\nint second(void)\n{\n\treturn first();\n}\n'},
        "is in a circle",
    ),
    "a circle of includes": (
        {"os/a.h": '#include "os/b.h"\n', "os/b.h": '#include "c.h"\n', "os/c.h": "#include <os/a.h>\n"},
        "is in a circle",
    ),
    "an include from a later layer": ({"util/up.h": '#include "../cli/all.h"\n'}, "not in an earlier"),
    "a call into a later layer, with its own prototype": (
        {"util/up.c": "int first(void);\nint up(void)\n{\n\treturn first();\n}\n"},
        "uses first of cli/first",
    ),
    "a folder in no layer": ({"new/thing.h": ""}, "is in no layer"),
    "a crowded folder": ({f"os/file{i}.h": "" for i in range(33)}, "has 33 files"),
    "a static variable": ({"os/a.c": "static int count;\n"}, "`int count` is global state"),
    "an exported variable": ({"os/a.c": "int count = 1;\n"}, "`int count` is global state"),
    "a pointer to constants": ({"os/a.c": "static const char *name;\n"}, "is global state"),
    "a static structure": ({"os/a.c": "static struct {\n\tconst int a;\n} state;\n"}, "is global state"),
    "a function's static buffer": (
        {"os/a.c": "void f(void)\n{\n\tstatic char text[16];\n}\n"},
        "`char text` is global state",
    ),
}


def check(files, status):
    for name, text in files.items():
        path = Path("user", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return run(ROOT / "scripts/check-structure", "user", status=status).stdout.splitlines()


def test_a_sound_tree_passes():
    assert check(SOUND, status=0) == []


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_refused(name):
    files, words = FAULTS[name]
    [line] = check(SOUND | files, status=1)
    assert words in line
