"""`report` and `export` as commands, on the kept files that have marks."""

import os
import shutil
from pathlib import Path

import pytest

from harness import ROOT, TRACENOTE, assert_one_line_error, run, tracenote
from marks import by_path, export, report

KEPT = ROOT / "tests/kept/trace-1.1.tn"
OLDEST = ROOT / "tests/kept/trace-1.tn"


def test_the_kept_trace_of_format_1_1_has_its_allocations():
    assert by_path(report(KEPT, "--alloc"), "value_bytes")["app.request"] == 6600


def test_traces_of_different_formats_merge():
    def counts(*traces):
        return {each["name"]: each["count"] for each in report(*traces, "--hot")}

    assert "db.query" in counts(OLDEST) and counts(OLDEST, KEPT) == counts(OLDEST) | counts(KEPT)


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["report"], "give the trace"),
        (["report", "--html", KEPT], "as well as"),
        (["report", KEPT, "--hot", "--tree"], "only one"),
        (["report", KEPT, "--slowest", "0"], "from 1 to 100000"),
        (["report", KEPT, "--slowest", "1", "--alloc"], "--alloc"),
        (["report", KEPT, "--by", "class"], "span, file or component"),
        (["report", KEPT, "--html", "a", "--json"], "--json"),
        (["export", KEPT, "-o", "a"], "perfetto, chrome"),
        (["export", KEPT, "--to", "jaeger", "-o", "a"], "not jaeger"),
        (["export", KEPT, "--to", "otlp"], "-o"),
        (["export", "--to", "otlp", "-o", "a"], "give the trace"),
        (["export", KEPT, "--to", "chrome", "-o", "a", "--alloc"], "pprof"),
    ],
)
def test_wrong_usage(arguments, words):
    assert_one_line_error(tracenote(*arguments, status=2), words)
    assert os.listdir() == []


def test_a_trace_is_never_overwritten():
    shutil.copy(KEPT, "a.tn")
    assert_one_line_error(tracenote("report", "--html", "a.tn", KEPT, status=1), "is a trace")
    result = tracenote("export", "--to", "chrome", "-o", "a.tn", "a.tn", status=1)
    assert_one_line_error(result, "is a trace")
    assert Path("a.tn").read_bytes() == KEPT.read_bytes()


def test_a_failure_leaves_the_earlier_output():
    command = ["export", "--to", "chrome", "-o", "out.json"]
    Path("out.json").write_text("earlier")
    assert_one_line_error(tracenote(*command, "absent.tn", status=1), "absent.tn")
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "-", TRACENOTE]
    assert_one_line_error(run(*limited, *command, KEPT, status=1), "cannot write out.json")
    assert os.listdir() == ["out.json"] and Path("out.json").read_text() == "earlier"
    tracenote(*command, KEPT)
    assert Path("out.json").read_text() == export("chrome", KEPT)
    assert Path("out.json").stat().st_mode & 0o777 == 0o600
    assert_one_line_error(tracenote(*command[:-1], "/dev/full", KEPT, status=1), "free some space")
    assert_one_line_error(tracenote(*command[:-1], "absent/a", KEPT, status=1), "absent/a")


def test_a_cut_trace_is_reported_as_far_as_it_goes():
    Path("cut.tn").write_bytes(KEPT.read_bytes()[:-10])
    assert report("cut.tn", status=1) == report(KEPT)
    assert "cut short" in tracenote("report", "cut.tn", "--html", "page", status=1).stderr
    assert "incomplete files: 1;" in Path("page").read_text()
