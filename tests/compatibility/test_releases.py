"""What each release made, which release.py has kept in tests/kept, works with today's build."""

import json
import platform
from pathlib import Path

import pytest

from harness import BUILD, IN_VM, ROOT, TRACENOTE, info, records, run, tracenote
from release import OPTIONS, PROGRAM, interface, read_trace

RELEASES = sorted(path.parent for path in ROOT.glob("tests/kept/*/interface.txt"))
# The same in every run of the program.
STABLE_KEYS = ("component", "name", "type", "level", "groups", "template", "unit", "multiplier")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs are for x86-64")


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD))
    return request.param


def without_new_keys(found, kept):
    if isinstance(found, dict) and isinstance(kept, dict):
        return {key: without_new_keys(found[key], kept[key]) for key in kept if key in found}
    if isinstance(found, list) and isinstance(kept, list) and len(found) == len(kept):
        return [without_new_keys(*pair) for pair in zip(found, kept)]
    return found


def what_happened(found):
    """Without what differs from run to run: times, the ids of links, and stack pointers."""
    return [
        (
            [record.get(key) for key in STABLE_KEYS],
            None if record["type"].startswith("link") else record["text"],
            [frame["function"] for frame in record.get("stack", [])[:2]],
        )
        for record in found
    ]


def assert_records_as_before(lab, release, program):
    tracenote("run", "-X", OPTIONS, "-o", "output.tn", program)
    [snap] = lab.snaps()
    for name, trace in (("output", "output.tn"), ("snap", snap)):
        kept = json.loads((release / f"{name}.json").read_text())
        assert what_happened(records(trace)) == what_happened(kept["format --json"])
        assert info(trace)["counts"] == kept["info --json"][0]["counts"]


def test_there_is_a_release():
    assert RELEASES


def test_no_command_flag_symbol_or_macro_has_gone(release):
    kept = (release / "interface.txt").read_text().splitlines()
    assert set(kept) - set(interface(ROOT, BUILD)) == set()


@pytest.mark.parametrize("name", ["output", "snap"])
def test_its_traces_give_the_same_answers(release, name):
    for reading, kept in json.loads((release / f"{name}.json").read_text()).items():
        found = read_trace(TRACENOTE, reading, release / f"{name}.tn")
        assert without_new_keys(found, kept) == kept, reading


@on_x86
@pytest.mark.parametrize("linking", ["shared", "static"])
def test_its_programs_are_recorded_as_before(lab, release, linking):
    assert_records_as_before(lab, release, lab.private_copy(release / linking))


@on_x86
def test_its_reader_runs_on_todays_library(release):
    printed = run(release / "hottest", release / "output.tn").stdout
    assert printed == (release / "hottest.txt").read_text()


@pytest.mark.skipif(IN_VM, reason="it compiles")
def test_its_source_builds_with_todays_header(lab, release):
    flags = ["-O1", "-fno-inline", "-Wall", "-Werror", "-I", ROOT / "include", f"-L{BUILD}"]
    run("gcc", *flags, "-o", "program", PROGRAM, "-ltracenote")
    assert_records_as_before(lab, release, Path("program").resolve())
