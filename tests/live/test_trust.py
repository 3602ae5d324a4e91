"""What the traced process, or another user, cannot make the tracer do."""

import json
import os
import re
import shutil
import stat
from pathlib import Path

import pytest

from harness import (
    TRACENOTE,
    Process,
    assert_one_line_error,
    build_plain_probes,
    info,
    records,
    run,
    tracenote,
    wait_until,
)

NOBODY = 65534


@pytest.mark.heavy
def test_no_file_of_a_recorder_can_be_read_by_another_user(lab):
    puppet = lab.start()
    options = "maximal=load,exception=net,output={t#.tn,64k,2},exception.output={%p.tn,64k}"
    tracer = lab.attach(puppet, "-X", options, umask=0)
    puppet.ask("each tick 20000;hit net.2")
    tracer.snap()
    tracer.snap("-o", "named.tn")
    runtime_dir = lab.folder / "runtime" / tracer.name
    for path in [*lab.folder.glob("*.tn"), runtime_dir / "history", runtime_dir / "definitions.tn"]:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600, path
        assert "Permission denied" in run("cat", path, user="nobody", status=1).stderr
    tracer.kill()
    command = shutil.copy(TRACENOTE, lab.folder)
    assert_one_line_error(
        run(command, "recover", "--name", tracer.name, user="nobody", status=1), "root"
    )
    tracer.command("recover", umask=0)
    assert [stat.S_IMODE(path.stat().st_mode) for path in lab.folder.glob("*.tn")] == [0o600] * 6


def plant_own_file(path):
    Path(path).touch(0o600)
    os.chown(path, NOBODY, NOBODY)


@pytest.mark.heavy
@pytest.mark.parametrize("option, name", [("%p.tn", "{pid}.tn"), ("{t#.tn,1m,2}", "t0.tn")])
@pytest.mark.parametrize(
    "plant",
    [lambda path: os.symlink("victim", path), lambda path: os.link("victim", path), plant_own_file],
    ids=["symlink", "hard link", "own file"],
)
def test_nothing_planted_under_a_made_up_name_is_written(lab, option, name, plant):
    puppet = lab.start()
    Path("victim").write_text("precious")
    os.chmod("victim", 0o600)
    name = name.format(pid=puppet.pid)
    plant(name)
    before = Path(name).read_text()
    assert_one_line_error(
        tracenote("attach", "-p", puppet.pid, "-X", f"output={option}", status=1), name, "link"
    )
    assert Path(name).read_text() == before


def test_links_planted_later_redirect_nothing(lab):
    for folder in ("given", "elsewhere"):
        os.mkdir(folder)
    Path("elsewhere/victim").write_text("precious")
    puppet = lab.start()
    options = (
        "maximal=load,exception=load,output={given/t#.tn,64k,2},exception.output={given/e,64k}"
    )
    tracer = lab.attach(puppet, "-X", options, "--snap-dir", "given")
    for name in ("t1.tn", "e.1"):
        os.symlink("../elsewhere/victim", f"given/{name}")
    os.rename("given", "moved")
    os.symlink("elsewhere", "given")
    puppet.ask("tick 30000")
    assert_one_line_error(tracer.command("snap", status=1), "symbolic link")
    tracer.interrupt()
    assert os.listdir("elsewhere") == ["victim"]
    assert Path("elsewhere/victim").read_text() == "precious"
    for name in ("t0.tn", "t1.tn", "e", "e.1"):
        assert info(f"moved/{name}")["complete"]


@pytest.mark.heavy
def test_more_sites_than_a_recorder_can_select(lab):
    program = lab.start(build_plain_probes(16385))
    assert_one_line_error(tracenote("attach", "-p", program.pid, status=1), "16384")
    tracer = lab.attach(program, "-X", "count=many.p1")
    assert_one_line_error(tracer.set("count=many", status=1), "16384")
    assert tracer.status()["selected"] == {"many.p1": ["count"]}
    tracer.set("count=many.p9999")


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def assert_plain(raw):
    assert raw and not re.search("[\0-\t\x0b-\x1f\x7f-\x9f\u202e]", raw.decode()), raw


def test_hostile_text_stays_text_in_every_command(lab):
    """In a template, a string, a thread's name, a path, a command line and a component's name."""
    nasty = b'\x1b[2J"\\\n\xff\xc2\x9b\xe2\x80\xae'
    program = lab.private_copy("witness", os.fsdecode(nasty))
    program.write_bytes(program.read_bytes().replace(b"\0hostile\0", b'\0h"\\\n\x1b\xff}\0'))
    witness = lab.start(program)
    os.mkdir(snaps := os.fsdecode(b"snaps" + nasty))
    trace = f"{snaps}/t.tn"
    tracer = lab.attach(
        witness, "-X", "maximal=text,print=text,external=text", "--snap-dir", snaps, "-o", trace
    )
    tails = [
        lab.keep(Process(TRACENOTE, "tail", "--name", tracer.name, *flags))
        for flags in ([], ["--json"])
    ]
    wait_until(lambda: tracer.status()["listeners"] == 2)
    witness.ask(f"each rename {nasty.hex()};say {nasty.hex()};odd-text")
    who = ["--name", tracer.name]
    script = "usdt:text:* { @[comm, probe, text] = count(); }"
    commands = [["list", program], ["list", "-p", witness.pid], ["status"], ["counts", *who]]
    shown = [tracenote(*command, text=False).stdout for command in commands + [["snap", *who]]]
    as_json = [tracenote(*command, "--json", text=False).stdout for command in commands]
    prometheus = tracer.command("counts", "--prometheus", text=False).stdout
    shown += [text.encode() for text in (*tracer.interrupt(), tails[0].finish()[0])]
    as_json.append(tails[1].finish()[0].encode())
    for command in (["format", trace], ["info", trace], ["query", "-r", trace, "-e", script]):
        shown.append(tracenote(*command, text=False).stdout)
        as_json.append(tracenote(*command, "--json", text=False).stdout)
    shown.append(tracenote("format", snaps, text=False, status=1).stderr)
    for raw in [*shown, *as_json, prometheus]:
        assert_plain(raw)
    for line in b"".join(as_json).splitlines():
        json.loads(line, parse_constant=refuse)
    assert [str(value).lower()[:4] for value in records(trace)[1]["args"][:3]] == [
        "nan",
        "infi",
        "-inf",
    ]
    label = r'\w+="(?:[^"\\\n]|\\["\\n])*"'
    samples = prometheus.decode().splitlines()[2:]
    assert all(re.fullmatch(rf"\w+\{{{label}(,{label})*\}} \d+", line) for line in samples)
    assert any(r'name="h\"\\' in line and line.endswith(" 1") for line in samples), samples
