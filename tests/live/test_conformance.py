"""The numbered -Xtrace cases of tests/unit/options.c that need real hits to show."""

import os
import re

import pytest

from harness import PROGRAMS, assert_accounted_for, info, records, texts, tracenote

RESUME, SUSPEND = "trigger=tpnid{db.0,resumethis}", "trigger=tpnid{db.1,suspendthis}"


def run_hits(options, hits):
    return tracenote(
        "run",
        "--history-max",
        "1m",
        "--ring-size",
        "64k",
        "-X",
        options,
        PROGRAMS / "puppet",
        f"hit {hits}",
    ).stderr


def printed(options, hits):
    return [
        " ".join(line.split()[-2:])
        for line in run_hits(options, hits).splitlines()
        if not line.startswith("tracenote:")
    ]


@pytest.mark.heavy
def test_21_print_turns_indenting_off():
    lines = run_hits("iprint=net,print=db", "net.0 db.0 net.2").splitlines()[:3]
    assert len({line.rindex(mark) for line, mark in zip(lines, ">>-")}) == 1


@pytest.mark.heavy
def test_26_nothing_of_a_bad_string_is_applied(lab):
    puppet = lab.start()
    tracer = lab.attach(puppet, "-X", "none")
    for options in (
        "count=db,print=net.9,maximal=db",
        "count=db,print={net",
        "count=db,,print=db",
        "count=db,buffers={64k,nodynamic}",
        "count=db,suspend,output=t.%p",
    ):
        assert "^" in tracer.set(options, status=2).stderr
    status = tracer.status()
    assert status["selected"] == {} and not status["suspended"] and status["options"] == "none"
    assert puppet.ask("enabled") == "0"


@pytest.mark.heavy
def test_38_generations_take_turns(lab):
    command = ("run", "-X", "output={t#.trc,16k,3}", PROGRAMS / "puppet")
    assert re.search(r"written to \S*t0.trc$", tracenote(*command, "exit 0").stderr)
    errors = tracenote(*command, "each tick 20000;exit 0").stderr
    assert re.search(r"written to \S*t0.trc through \S*t2.trc$", errors)
    names = sorted(
        (name for name in os.listdir() if name.endswith(".trc")),
        key=lambda name: info(name)["overwritten"],
    )
    assert sorted(names) == ["t0.trc", "t1.trc", "t2.trc"] and info(names[0])["overwritten"] > 0
    for name in names:
        assert os.path.getsize(name) <= 16384
        assert_accounted_for(info(name))
    kept = [record["args"][1] for record in records(*reversed(names))]
    assert kept == list(range(info(names[0])["overwritten"], 20000))


@pytest.mark.heavy
def test_a_size_alone_gives_two_halves():
    result = tracenote("run", "-X", "output={t,32k}", PROGRAMS / "puppet", "each tick 20000;exit 0")
    assert re.search(r"written to \S*t.1 and \S*t$", result.stderr)
    assert 12000 < os.path.getsize("t.1") <= 16384 and os.path.getsize("t") <= 16384
    kept = [record["args"][1] for record in records("t", "t.1")]
    assert kept == list(range(info("t.1")["overwritten"], 20000))


@pytest.mark.heavy
def test_42_tokens_in_the_file_name(lab):
    pid = tracenote("run", "-X", "output=t.%p.%d.%t", PROGRAMS / "puppet").stdout.strip()
    [path] = lab.folder.glob(f"t.{pid}.????????.??????")
    assert path.name.split(".")[2] == info(path)["started"][:10].replace("-", "")


@pytest.mark.parametrize(
    "options, hits, expected",
    [
        pytest.param(f"resumecount=2,{RESUME}", "net.2 db.0 net.2 db.0 net.2", ["read 5"], id="45"),
        pytest.param(
            f"suspendcount=2,{SUSPEND}",
            "net.2 db.1 net.2 db.1 net.2",
            ["read 1", "read 3"],
            id="46",
        ),
        pytest.param(f"suspendcount=0,{RESUME}", "net.2 db.0 net.2", ["read 3"], id="47"),
        pytest.param(
            f"{RESUME},{SUSPEND}", "db.0 db.1 net.2 db.1 net.2", ["read 3"], id="resumes are banked"
        ),
        pytest.param(
            f"{SUSPEND},trigger=group{{exit,suspendthis}},{RESUME}",
            "db.1 net.2 db.0 net.2",
            ["read 4"],
            id="an action runs once for a hit",
        ),
    ],
)
def test_thread_counts(options, hits, expected):
    assert printed(f"print=net,{options}", hits) == expected


@pytest.mark.heavy
@pytest.mark.parametrize(
    "limits, last_hits",
    [
        pytest.param("2,2", ["read 3", "read 4"], id="51"),
        pytest.param(",1", ["read 1"], id="52"),
        pytest.param("0,0", [], id="53"),
    ],
)
def test_delay_and_match(lab, limits, last_hits):
    run_hits(f"maximal=net,trigger=tpnid{{net.2,snap,{limits}}}", "net.2 " * 6)
    assert [texts(snap)[-1] for snap in lab.snaps()] == last_hits


@pytest.mark.heavy
def test_56_both_boundary_hits_are_recorded():
    assert printed(
        "print=all,suspend,trigger={tpnid{db.0,resume},tpnid{db.1,suspend}}",
        "net.2 db.0 net.5 db.1 net.3",
    ) == ["query 2", "write 3", "rows 4"]


@pytest.mark.heavy
def test_57_groups_resume_and_suspend_a_thread():
    summary = run_hits(
        "count=net,resumecount=1,trigger={group{entry,resumethis},group{exit,suspendthis}}",
        "net.2 net.0 db.0 db.1 net.2 net.1 net.2",
    )
    assert summary.split()[:7] == [
        "net.call__entry",
        "1",
        "net.call__exit",
        "1",
        "net.read",
        "1",
        "tracenote:",
    ]
