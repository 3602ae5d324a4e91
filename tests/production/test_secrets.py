"""redact=, sqlshapes, `scrub` and --shapes: a planted secret is left nowhere."""

import errno
from pathlib import Path

import pytest

from harness import assert_one_line_error, info, open_files, records, texts, tracenote
from keyed import ask_json, attach, decompressed, record, steps

heavy = pytest.mark.heavy
SECRET = "hunter2"
STATEMENT = f"ALTER ROLE ada PASSWORD '{SECRET}'"
SHAPE = "ALTER ROLE ada PASSWORD ?"
TEMPLATES = ["--templates", "sql.templates"]
PLANT = f"0 login {SECRET}; 0 sql {STATEMENT}; 0 tag kept; 0 entry 7{SECRET}; 1 child {STATEMENT}"


@pytest.fixture(autouse=True)
def templates(lab):
    Path("sql.templates").write_text("probe db:*\n\tsql sql, worker->step.word\n")


def lane_of(pid):
    lanes = [path for path, name in open_files(pid).items() if "memfd:tracenote" in name]
    return b"".join(path.read_bytes() for path in lanes)


def test_a_secret_is_in_no_file_history_or_message(lab):
    options = "redact={web.login,web.request},sqlshapes,print=all,exception=all"
    program, tracer = attach(lab, *TEMPLATES, "-X", options, "-o", "t.tn")
    steps(program, PLANT)
    snap = tracer.snap()
    kept = [path.read_bytes() for path in Path("runtime").rglob("*") if path.is_file()]
    assert any(SHAPE.encode() in each for each in kept)
    messages = "".join(tracer.interrupt())
    for each in (*kept, decompressed("t.tn"), decompressed(snap), messages.encode()):
        assert SECRET.encode() not in each
    assert texts("t.tn") == ["[redacted] on try 3", SHAPE, "kept", "GET /[redacted]", SHAPE]
    assert SHAPE in messages and {each["text"] for each in info(snap)["open_spans"]} == {"GET /[redacted]", SHAPE}


def test_redacted_strings_are_not_even_copied(lab):
    """The first hit of a thread always goes through the kernel."""
    program, tracer = attach(lab, "-X", "redact=web.login")
    steps(program, f"0 noise 1; 0 login {SECRET}; 0 tag visible")
    assert texts(tracer.snap())[1:] == ["[redacted] on try 3", "visible"]
    copied = lane_of(program.pid)
    with open(f"/proc/{tracer.pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{tracer.pid}/maps").read_text().splitlines():
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            if "bpf-map" in line and line.split()[1].startswith("r-"):
                memory.seek(start)
                copied += memory.read(end - start)
    assert b"visible" in copied and SECRET.encode() not in copied


@heavy
def test_a_program_cannot_loosen_them_and_its_operator_can(lab):
    program, tracer = attach(lab, *TEMPLATES, "-X", "redact=web,sqlshapes")
    for options in ("redact=!web.login", "redact=!all", "sqlshapes=off"):
        assert steps(program, f"0 set {options}")[0] == -errno.EPERM
    assert steps(program, "0 set none,none=web,maximal=all,redact=web.noise")[0] == 0
    assert "redact=web\n" in tracer.set("what").stdout
    steps(program, f"0 login {SECRET}; 0 sql {STATEMENT}")
    tracer.set("redact=!web,sqlshapes=off")
    steps(program, "0 login open; 0 sql select 1")
    assert texts(tracer.snap()) == ["[redacted] on try 3", SHAPE, "open on try 3", "select 1"]


@heavy
def test_a_statement_that_is_cut_keeps_less(lab):
    record(lab, f"0 sql {STATEMENT}", *TEMPLATES, "-X", f"sqlshapes,maxstringlength={len(STATEMENT) - 2}")
    assert texts("t.tn") == ["ALTER ROLE ada PASSWORD..."]


@heavy
def test_options_that_would_hide_nothing_say_so(lab):
    program = lab.start("keyed")
    assert "did you mean login" in tracenote("attach", "-p", program.pid, "-X", "redact=web.logn", status=2).stderr
    assert "no argument is known to be SQL" in "".join(lab.attach(program, "-X", "sqlshapes").warnings)


def test_scrub_changes_only_what_it_is_told_to(lab):
    program, tracer = attach(lab, *TEMPLATES, "--why")
    steps(program, f"{PLANT}; 2 sleep 5")
    snap = tracer.snap()
    assert SECRET.encode() in decompressed(snap)
    tracenote("scrub", snap, "-o", "clean.tn", "--redact", "web.login", "--redact", "web.request", "--sql-shapes")
    assert SECRET.encode() not in decompressed("clean.tn")
    for before, after in zip(records(snap, "--kernel"), records("clean.tn", "--kernel"), strict=True):
        changed = {"args": after["args"], "text": after["text"]} if SECRET in str(before) else {}
        assert after == before | changed
    assert [each["text"] for each in info("clean.tn")["open_spans"]] == ["[redacted]", SHAPE]
    assert info("clean.tn") | {"open_spans": 0} == info(snap) | {"open_spans": 0}


@heavy
def test_scrub_refuses_what_would_lose_a_trace_or_keep_a_secret(lab):
    record(lab, f"0 login {SECRET}")
    for flags, words in (
        (["-o", "clean.tn"], "say what to leave out"),
        (["-o", "clean.tn", "--redact", "web.logn"], "nothing in the trace matches web.logn"),
        (["-o", "t.tn", "--redact", "all"], "is the trace itself"),
        (["-o", "/dev/null", "--redact", "all"], "not a regular file"),
    ):
        assert_one_line_error(tracenote("scrub", "t.tn", *flags, status=None), words)
    assert not Path("clean.tn").exists() and SECRET in texts("t.tn")[0]
    Path("cut.tn").write_bytes(Path("t.tn").read_bytes()[:-9])
    assert "incomplete" in tracenote("scrub", "cut.tn", "-o", "clean.tn", "--redact", "all", status=1).stderr
    assert not info("clean.tn", status=1)["complete"]


@heavy
def test_shapes_are_shown_without_changing_the_trace(lab):
    record(lab, f"1 child {STATEMENT}; 1 leave", *TEMPLATES)
    assert ask_json("report", "--slowest", 1, "--shapes", "t.tn")[0]["text"] == SHAPE
    assert SECRET not in tracenote("export", "--to", "otlp", "-o", "-", "--shapes", "t.tn").stdout
    assert SECRET in tracenote("export", "--to", "otlp", "-o", "-", "--s", "0s", "t.tn").stdout
