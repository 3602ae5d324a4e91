"""Command lines and options files, as far as they go without tracing anything."""

import re

import pytest

from harness import assert_one_line_error, tracenote

OPTIONS = "// what to keep\nmaximal=shop,db.1\n\ntrigger=tpnid{shop.3,snap},group{exit,resume}\nbuffers=64k\n"
WHAT = [
    "-Xtrace:maximal={shop,db.1}",
    "-Xtrace:trigger={tpnid{shop.3,snap},group{exit,resume}}",
    "-Xtrace:buffers=64k",
    "-Xtrace:what",
]


def test_every_command_has_help_with_an_example():
    commands = re.findall(r"^  (\w+) ", tracenote("--help").stdout, re.M)
    assert {"list", "run", "attach", "set", "snap", "recover", "format"} < set(commands)
    for command in commands:
        assert re.search(
            rf"^Example: .*tracenote {command}", tracenote(command, "--help").stdout, re.M
        )
    assert "trigger=slow{" in tracenote("run", "-X", "help").stdout
    assert re.fullmatch(r"tracenote \d+\.\d+\.\d+\n", tracenote("--version").stdout)


@pytest.mark.parametrize(
    "arguments, words",
    [
        ([], "no command"),
        (["atach"], "did you mean attach"),
        (["attach"], "-p PID"),
        (["attach", "-p"], "needs a value"),
        (["attach", "-p", "x"], "positive number"),
        (["attach", "-p", "1", "--exe", "x"], "either"),
        (["attach", "--for", "5"], "unit"),
        (["attach", "--backgrund"], "--background"),
        (["attach", "-Z"], "-Z"),
        (["run"], "command"),
        (["run", "--name", "../x", "true"], "name"),
        (["run", "--history-max", "1k", "true"], "128k"),
        (["run", "--ring-size", "100k", "true"], "power of two"),
        (["snap"], "--name"),
        (["set", "--name", "x"], "options"),
        (["format"], "trace"),
        (["list"], "file"),
    ],
)
def test_wrong_usage(arguments, words):
    assert_one_line_error(tracenote(*arguments, status=2), words)


def test_a_recorder_that_is_not_there():
    assert_one_line_error(tracenote("snap", "--name", "x", status=1), "no recorder is named x")
    assert_one_line_error(tracenote("recover", "-p", "5", status=1), "no recorder covers process 5")
    assert_one_line_error(tracenote("why", "-p", "5", status=1), "tracenote attach -p 5")
    assert_one_line_error(tracenote("run", "--snap-dir", "absent", "true", status=1), "absent")


def test_a_bad_option_is_underlined():
    assert tracenote("run", "-X", "count=db,pritn=net", "true", status=2).stderr == (
        "tracenote: unknown option; did you mean print?\n    count=db,pritn=net\n             ^~~~~\n"
    )


@pytest.mark.parametrize(
    "saved",
    [
        OPTIONS.encode(),
        OPTIONS.replace("\n", "\r\n").encode("utf-8-sig"),
        OPTIONS.encode("utf-16"),
        OPTIONS.replace("\n", "\r").encode(),
        OPTIONS.rstrip().encode(),
        OPTIONS.replace("\n", " \t\n\n\u00a0 ").encode(),
    ],
    ids=["clean", "crlf-bom", "utf-16", "cr", "no-newline", "spaces"],
)
def test_an_options_file_however_it_was_saved(lab, saved):
    (lab.folder / "IBMTRACE.properties").write_bytes(saved)
    # With no command to run, it stops once the options are shown.
    assert tracenote("run", "-X", "properties,what", status=2).stderr.splitlines()[2:6] == WHAT


def test_an_options_file_that_is_wrong(lab):
    (lab.folder / "f").write_text("count=db\n\nprint=net{level}\n")
    assert tracenote("run", "-X", "properties=f", "true", status=2).stderr.startswith(
        "tracenote: f:3: a level needs"
    )
    (lab.folder / "f").write_text("properties=f\n")
    assert "cannot name another" in tracenote("run", "-X", "properties=f", "true", status=2).stderr
    assert_one_line_error(tracenote("run", "-X", "properties=absent", "true", status=1), "absent")
    assert_one_line_error(tracenote("run", "-X", "properties=/dev/zero", "true", status=1), "limit")
