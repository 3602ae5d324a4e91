"""Builds small programs as they are shipped, and asks what a query and a recorder see of them."""

import re
from collections import Counter
from pathlib import Path

from harness import ROOT, info, records, run, tracenote

KEPT = "__attribute__((noinline))"
PRELUDE = f"#define KEPT {KEPT}\nvolatile long sink;\n"
# A function that is inlined, within two that are not, with a tracepoint on its line 5.
NESTED = """#include <tracenote.h>

static inline __attribute__((always_inline)) void inner(void) { TN_EVENT(app, hit, "here"); sink++; }
KEPT void leaf(int depth) { inner(); sink += depth; }
KEPT void middle(void) { leaf(sink + 3); sink++; }
int main(void) { middle(); return 0; }
"""
NESTED_STACK = [("inner", 5), ("leaf", 6), ("middle", 7), ("main", 8)]


def build(source, *flags, compiler="gcc", name="prog"):
    path = Path(f"{name}.cc" if "++" in compiler else f"{name}.c")
    path.write_text(PRELUDE + source)
    run(compiler, "-I", ROOT / "include", path, "-o", name, *flags)
    return f"./{name}"


def query(script, command="./prog", *arguments, **options):
    result = tracenote("query", "-q", "-c", command, "-e", script, *arguments, **options)
    result.lines = [line for line in result.stdout.split("\n") if line]
    return result


def count(probe, command="./prog", **options):
    """How often the probe fired, and what was said."""
    result = query(f"{probe} {{ @ = count(); }}", command, **options)
    return sum(int(line[3:]) for line in result.lines if line.startswith("@: ")), result.stderr


def record(options, *command, **keywords):
    """The records, and the warnings."""
    said = tracenote("run", "-X", options, "-o", "t.tn", "--", *(command or ["./prog"]), **keywords).stderr
    assert info("t.tn")["lost"] == 0
    return records("t.tn"), "".join(line for line in said.splitlines(True) if "warning" in line)


def count_records(options, *command):
    found, said = record(options, *command)
    return Counter(each["name"] for each in found), said


def recorded_stack(command="./prog", **options):
    [hit], _ = record("maximal=app,trigger=tpnid{app.hit,stacktrace}", command, **options)
    return [(frame["function"], frame["line"]) for frame in hit["stack"]]


def names_in(stack):
    """Of the text of a ustack."""
    return re.findall(r"^ +(.*?)(?:\+\d+)?$", stack, re.M)


def is_in_order(wanted, found):
    rest = iter(found)
    return all(each in rest for each in wanted)


def address_of(name, path="prog"):
    [found] = re.findall(rf"^(\w+) \w {re.escape(name)}$", run("nm", path).stdout, re.M)
    return int(found, 16)
