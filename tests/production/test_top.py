"""`tracenote top`, as a plain table and in tmux."""

import re
import subprocess

import pytest

from harness import TRACENOTE, Process, run, wait_until
from keyed import attach, steps

heavy = pytest.mark.heavy
WORK = "0 requests 50; 0 entry 1; 0 fail 1; 1 child q; 1 sleep 30; 1 leave"
UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}


def rows_of(text):
    """Each row's cells, by its span's name."""
    rows = [line.split() for line in text.splitlines() if re.match(r" *[\d.]+ ", line)]
    return {row[-1]: dict(zip("rate p50 p99 max failed run block queue".split(), row)) for row in rows}


def nanoseconds(cell):
    number, unit = re.fullmatch(r"([\d.]+)(\w+)", cell).groups()
    return float(number) * UNITS[unit]


def next_table(top):
    """The names and the open spans each end with an empty line."""
    return "\n".join(line for _ in range(2) for line in iter(top.line, ""))


def test_without_a_terminal_it_prints_a_table_each_second(lab):
    program, tracer = attach(lab, "--why")
    steps(program, "2 entry 77\x1b[2J")
    top = lab.keep(Process(TRACENOTE, "top", "--name", tracer.name, stderr=subprocess.PIPE))
    assert re.search(r"s web.request on worker2 \(\d+\): GET /77\\(e|x1b|033)\[2J", next_table(top))
    times = steps(program, WORK)
    table = wait_until(lambda: (text := next_table(top)) and "52 spans" in text and text)
    rows = rows_of(table)
    assert "0 hits lost" in table and rows["web.request"]["failed"] == "1"
    assert 0.98 * (times[4] - times[3]) < nanoseconds(rows["db.query"]["p99"]) < 1.02 * (times[5] - times[2])
    assert float(rows["web.request"]["rate"]) > float(rows["db.query"]["rate"]) > 0
    assert int(rows["db.query"]["block"][:-1]) > int(rows["db.query"]["run"][:-1])
    tracer.interrupt()
    assert "the recorder has ended" in top.finish()[1]


@heavy
def test_it_ends_when_told_and_shows_no_times_that_it_lacks(lab):
    program, tracer = attach(lab)
    steps(program, "2 entry 77")
    assert tracer.command("top", "--for", "100ms").stdout.count("RATE/s") == 1
    top = lab.keep(Process(TRACENOTE, "top", "--name", tracer.name))
    next_table(top)
    steps(program, WORK)
    row = wait_until(lambda: rows_of(next_table(top)).get("db.query"))
    assert (row["run"], row["block"]) == ("-", "-")


@heavy
@pytest.mark.kernel_way
def test_it_shows_the_hits_that_were_lost(lab):
    program, tracer = attach(lab, "--ring-size", "64k")
    tracer.pause()
    steps(program, "0 requests 5000")
    tracer.unpause()
    lost = wait_until(lambda: tracer.status()["lost"])
    assert f" {lost} hits lost" in tracer.command("top", "--for", "100ms").stdout


@pytest.fixture
def tmux(lab):
    def command(*words):
        return run("tmux", "-S", lab.folder / "tmux", "-f", "/dev/null", *words, status=None).stdout

    yield command
    command("kill-server")


@heavy
def test_keys_sort_filter_snap_and_explain(lab, tmux):
    def press(keys, shown):
        """Returns the screen, once it matches."""
        for key in keys.split():
            tmux("send-keys", key)
        return wait_until(lambda: re.search(shown, screen := tmux("capture-pane", "-p"), re.S) and screen)

    program, tracer = attach(lab, "--why")
    top = f"env --block-signal=WINCH {TRACENOTE} top --name {tracer.name}"
    tmux("new-session", "-d", "-x", 80, "-y", 24, f"{top}; echo status $?; cat")
    press("", "RATE/s")
    times = steps(program, f"0 sleep 0; {WORK}; 0 names 40")
    longer_than_any = (times[-1] - times[0]) // 10**6 + 10
    steps(program, f"1 child q; 1 sleep {longer_than_any}; 1 leave; 2 entry 6; 2 entry 7")
    press("", r"\*RATE/s[^\n]*\n[^\n]*web.request.*OLDEST OPEN SPANS.*GET /7.*q quit")
    press("9", r"\*P99[^\n]*\n[^\n]*db.query")
    assert "slept in" in press("w", 'db.query "q" took.*any other key')
    press("Space n NPage NPage NPage NPage NPage", r"\*SPAN.*web.request\n")
    assert "GET /6" not in press("Enter", r"GET /7.* is still open.*any other key")
    screen = press("Space / k3 Enter", r"filter: k3\n")
    assert len(rows_of(screen)) == 11 and "OLDEST" not in screen
    press("s", r"Snap: .*Snap\..*any other key")
    assert len(lab.snaps()) == 3
    tmux("resize-window", "-x", 40, "-y", 12)
    press("Space", r"P99 \*SPAN\n.* \S*k3")
    tmux("resize-window", "-x", 30, "-y", 4)
    press("", "recorder recorder")
    press("q", "status 0")


@heavy
def test_a_job_in_the_background_prints_plain_tables_and_is_not_stopped(lab, tmux):
    _, tracer = attach(lab)
    tmux("new-session", "-d", f"timeout 60 {TRACENOTE} top --name {tracer.name} --for 100ms; echo status $?; cat")
    wait_until(lambda: re.search("RATE/s.*status 0", tmux("capture-pane", "-p"), re.S))
