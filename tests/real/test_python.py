"""Debian's CPython 3.11, compared with what its own profiler hook sees."""

import json
from pathlib import Path

import pytest

from harness import info, records, tracenote
from marks import report

PYTHON = "/usr/bin/python3.11"
WORK = """\
import gc, json, sys

def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

def countdown(n):
    while n:
        yield n
        n -= 1

def échoue():
    raise ValueError

def work():
    fibonacci(15)
    sum(countdown(5))
    try:
        échoue()
    except ValueError:
        pass

def note(frame, event, argument):
    if event == "call":
        calls.append([frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno])

calls = []
print("ready", flush=True)
for command in sys.stdin:
    exec(command)
    print(json.dumps(calls), flush=True)
"""


@pytest.fixture
def script():
    path = Path("work.py").resolve()
    path.write_text(WORK, encoding="utf-8")
    return path


@pytest.mark.parametrize("verb", ["run", "attach"])
def test_every_function_entry_has_its_file_name_and_line(lab, script, verb):
    profiled = lab.start(PYTHON, "-I", script)
    expected = json.loads(profiled.ask("sys.setprofile(note); work(); sys.setprofile(None)"))
    options = ["-o", "trace.tn", "-X", "maximal=python.function"]
    if verb == "run":
        tracer = python = lab.launch(*options, PYTHON, "-IS", script, small=False)
    else:
        python = lab.start(PYTHON, "-IS", script)
        tracer = lab.attach(python, *options)
    python.ask("work()")
    python.finish()
    if verb == "attach":
        tracer.finish()
    found = [
        each
        for each in records("trace.tn")
        if each["args"][0] == str(script) and each["args"][1] != "<module>"
    ]
    entries = [each["args"] for each in found if each["type"] == "entry"]
    assert len(expected) == 1 + 1973 + 6 + 1
    assert entries == expected
    assert len(found) == 2 * len(entries)
    assert set(info("trace.tn")["counts"]) == {"python.function__entry", "python.function__return"}


def test_the_default_has_imports_and_collections_but_no_calls():
    program = (
        "import gc, colorsys\ntry: import no_such_module\nexcept ImportError: pass\n"
        "gc.disable(); gc.collect(); a = []; a.append(a); del a; gc.collect(1)"
    )
    tracenote("run", "-o", "trace.tn", PYTHON, "-IS", "-c", program)
    found = [(each["name"], each["text"]) for each in records("trace.tn")]
    start = found.index(("import__find__load__done", "colorsys: loaded"))
    assert ("import__find__load__done", "no_such_module: failed") in found[start:]
    assert found[found.index(("gc__start", "generation 1"), start) + 1] == (
        "gc__done",
        "1 objects found",
    )
    assert {name.split("__")[0] for name, _ in found} == {"gc", "import"}


def test_lines_and_audit_events():
    tracenote(
        "run",
        "-o",
        "trace.tn",
        "-X",
        "maximal={python.line,python.audit}",
        PYTHON,
        "-IS",
        "-c",
        "import sys\n\nsys.audit('shop.opened')",
    )
    shown = [each["text"] for each in records("trace.tn")]
    assert shown[shown.index("<string>: <module>, line 3") + 1].startswith(
        "shop.opened, arguments at 0x"
    )


def test_a_report_names_functions(lab, script):
    python = lab.start(PYTHON, "-IS", script)
    tracer = lab.attach(python, "-o", "trace.tn", "-X", "maximal=python.function")
    python.ask("work()")
    python.ask("exec(compile('def work(): pass\\nwork()', 'other.py', 'exec'), {})")
    tracer.interrupt()
    hot = {
        each["name"].removeprefix("python.function: ").removesuffix(f" ({script})"): each
        for each in report("trace.tn", "--hot")
    }
    assert hot["work (other.py)"]["count"] == 1
    assert [hot[name]["count"] for name in ("work", "fibonacci", "countdown", "échoue")] == [
        1,
        1973,
        6,
        1,
    ]
    assert hot["fibonacci"]["value_ns"] == hot["fibonacci"]["self_ns"] < hot["work"]["value_ns"]
    files = {each["name"]: each["count"] for each in report("trace.tn", "--hot", "--by", "file")}
    assert files[str(script)] == 1 and any(name.endswith("json/encoder.py") for name in files)
