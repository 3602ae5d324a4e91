"""A trace of each version of the format, in tests/kept, has the records that it had when it was written."""

import struct
from pathlib import Path

import pytest

from harness import ROOT, assert_has_keys_of, info, records, tracenote

TRACES = sorted(ROOT.glob("tests/kept/*.tn"))


def version_of(trace):
    return struct.unpack_from("<HH", trace.read_bytes(), 8)


@pytest.mark.parametrize("trace", TRACES, ids=lambda path: path.stem)
def test_it_reads_whole(trace):
    """The expected records leave out the oldest trace's run of ticks, which test_reading.py checks."""
    found = [record for record in records("--kernel", trace) if record.get("name") != "tick"]
    assert_has_keys_of(found, trace.with_suffix(".json"))
    assert info(trace)["complete"]


def test_every_version_up_to_todays_is_kept():
    tracenote("scrub", TRACES[0], "--sql-shapes", "-o", "today.tn")
    major, latest = version_of(Path("today.tn"))
    assert {version_of(trace) for trace in TRACES} == {(major, minor) for minor in range(latest + 1)}
