"""Each line of query_cases.txt must print what bpftrace prints. Many share a run, for speed."""

import re
from pathlib import Path

import pytest

from harness import run, tracenote

pytestmark = [pytest.mark.heavy, pytest.mark.unsanitized]
CASES = Path(__file__).with_name("query_cases.txt").read_text().splitlines()
STRUCT = """struct item { int id; short count; char name[10]; long prices[3]; struct item *next;
    unsigned int low : 3; unsigned int high : 7; }\n"""
TOP = """ORDER { @top[str(arg1)] = sum(arg0); @gone[1] = count(); @zeroed[1] = sum(3); }
    BEGIN { printf("first\\n"); } interval:s:1000 { @never = count(); }
    END { print(@top, 2, 10); clear(@top); clear(@gone); zero(@zeroed); }"""


def compare(lab, script, form):
    if "v0.17." not in run("bpftrace", "--version").stdout:
        pytest.skip("queries print what bpftrace 0.17 does, and later versions differ from it")
    lab.private_copy("query_workload")
    script = STRUCT + script.replace("ORDER", "usdt:./query_workload:shop:order") \
        .replace("ITEM", "usdt:./query_workload:shop:item")
    arguments = ["-f", form, "-c", "./query_workload", "-e", script, "42", "word"]
    ours = tracenote("query", *arguments).stdout
    theirs = run("bpftrace", *arguments).stdout
    assert "@" in theirs
    # bpftrace puts blank lines among its JSON.
    assert ours == (re.sub("\n+", "\n", theirs) if form == "json" else theirs)


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize("first", range(0, len(CASES), 24))
def test_same_output_as_bpftrace(lab, first, form):
    assert len(CASES) >= 60
    compare(lab, "\n".join(case.replace("@", f"@case{first + i}_")
                           for i, case in enumerate(CASES[first:first + 24])), form)


@pytest.mark.parametrize("form", ["text", "json"])
def test_same_printing_and_clearing(lab, form):
    compare(lab, TOP, form)


@pytest.mark.parametrize("probes", ["usdt:./query_workload:shop:checkout*",
                                    "ORDER, usdt:./query_workload:shop:refund"])
def test_same_wildcards_and_lists(lab, probes):
    """Each on its own, as bpftrace fails to load them beside the other cases."""
    compare(lab, probes + " { @ = sum(arg0); }", "text")
