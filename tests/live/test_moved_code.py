"""Programs that run a copy of their own code."""

import os
import signal

import pytest

from harness import PROGRAMS, assert_one_line_error, info, light_form, run, tracenote

pytestmark = pytest.mark.kernel_way
MOVER = PROGRAMS / "calls/mover"


@pytest.mark.parametrize("selection", light_form(["mover.work", "mover.started"]))
def test_a_site_in_moved_code_is_a_gap(lab, selection):
    program = lab.start(MOVER)
    assert program.ask("move") == "1"
    tracer = lab.attach(program, "-X", f"maximal={selection}", "-o", "t.tn")
    assert program.ask("work") == "1"
    if selection == "mover.work":
        tracer.wait_for_message("no longer has mover.work mapped from")
    program.finish()
    tracer.finish()
    assert bool(info("t.tn")["gaps"]) == (selection == "mover.work")


@pytest.mark.heavy
def test_even_a_short_query_warns_of_a_site_in_moved_code(lab):
    program = lab.start(MOVER)
    assert program.ask("move") == "1"
    script = "usdt:mover:work { @ = count(); } interval:us:10 { exit(); }"
    assert "no longer has mover.work" in tracenote("query", "-p", program.pid, "-e", script).stderr


@pytest.mark.heavy
def test_death_by_a_copied_breakpoint_is_explained():
    result = tracenote(
        "run", "-X", "count=mover", MOVER, input="move\nwork\n", status=128 + signal.SIGTRAP
    )
    assert "died of SIGTRAP, likely because it copied its own code" in result.stderr


@pytest.mark.heavy
@pytest.mark.parametrize(
    "arguments, variables, cause",
    [
        ("-r setup --use-largepages=on app.js", {}, "--use-largepages"),
        ("", {"NODE_OPTIONS": "--a  --use_largepages silent"}, "--use-largepages"),
        ("--use-largepages=off", {"NODE_OPTIONS": "--use-largepages=on"}, None),
        ("app.js --use-largepages=on", {}, None),
        ("", {"LD_PRELOAD": "./liblppreload.so"}, "liblppreload.so"),
        ("", {"LD_PRELOAD": "./libhugetlbfs.so", "HUGETLB_ELFMAP": "RW"}, "HUGETLB_ELFMAP"),
        ("", {"LD_PRELOAD": "./libhugetlbfs.so", "HUGETLB_ELFMAP": "W"}, None),
    ],
)
def test_a_command_that_is_bound_to_move_its_code_is_refused(lab, arguments, variables, cause):
    if "LD_PRELOAD" in variables:
        source = "int nothing(void) { return 0; }"
        run("gcc", "-shared", "-xc", "-o", variables["LD_PRELOAD"], "-", input=source)
    environment = {**os.environ, "ASAN_OPTIONS": "verify_asan_link_order=0", **variables}

    def trace(*flags, status=0):
        command = ["--", MOVER, *arguments.split()]
        return tracenote("run", *flags, *command, input="", env=environment, status=status)

    if cause:
        refused = trace("-X", "count=mover", status=1)
        assert_one_line_error(refused, cause, "--unsafe")
        assert refused.stdout == ""
    assert trace("-X", "count=mover", *["--unsafe"] * bool(cause)).stdout == "ready\n"
