"""Parts of a recording: `--since` and `--until`, the index that they use, and snaps that overlap."""

import random

import pytest

from crafted import ENTRY, EXIT, FILE_HEADER, INT32, SUMMARY
from crafted import argument, chunk, clock, entry, hit, site, thread
from harness import ROOT, records, tracenote
from marks import report

KEPT = ROOT / "tests/kept/trace-1.2.tn"


@pytest.mark.parametrize("seed", range(5))
def test_the_index_changes_no_result(seed):
    """A pipe cannot skip."""
    times = [each["time_ns"] for each in records(KEPT)]
    since, until = sorted(random.Random(seed).sample(times, 2))
    for command in (["format", "--json"], ["report", "--json"], ["export", "--to", "chrome", "-o", "-"]):
        words = [*command, "--since", since, "--until", until]
        piped = tracenote(*words, "-", input=KEPT.read_bytes(), text=False)
        skipping = tracenote(*words, KEPT, text=False)
        assert (skipping.stdout, skipping.stderr) == (piped.stdout, piped.stderr)


def test_chunks_outside_the_range_are_not_read(lab):
    whole = bytearray(KEPT.read_bytes())
    chunks = [at for at in range(len(whole)) if whole.startswith(b"\xf5TNC", at)]
    whole[chunks[3] + 30] ^= 1
    (lab.folder / "damaged.tn").write_bytes(whole)
    last = records(KEPT)[-1]
    assert records("damaged.tn", "--since", last["time_ns"]) == [last]
    assert "damaged in 1 place" in tracenote("format", "damaged.tn", status=1).stderr


def test_an_index_is_not_trusted_in_joined_files(lab):
    (lab.folder / "twice.tn").write_bytes(KEPT.read_bytes() * 2)
    last = records(KEPT)[-1]
    assert records("twice.tn", "--since", last["time_ns"], status=1) == [last] * 2


def test_since_says_that_an_incremental_counter_starts_again():
    def notes(*flags):
        return tracenote("export", "--to", "chrome", "-o", "-", *flags, KEPT).stderr

    assert "start again from 0: 1;" in notes("--since", "1us") and "start again" not in notes()


def save_snap(path, first, last):
    """The recording has a hit each 10 ns: spans that take 30 ns, each with two steps inside."""
    session = entry(5, "test", "host", "", "", "recorder", "", "", 1)
    sites = site(0, "work__entry", ENTRY) + site(1, "work__exit", EXIT)
    sites += site(2, "step", 0, "%d", argument("n", INT32))
    hits = b"".join([hit(0), hit(2, n), hit(2, n), hit(1)][n % 4] for n in range(first, last))
    path.write_bytes(FILE_HEADER + chunk(0, session + sites + clock(10 * first) + thread(1, 1) + hits + SUMMARY))
    return path


@pytest.mark.parametrize(
    "first, second, whole, cut",
    [((0, 6), (5, 12), 3, 0), ((0, 12), (2, 7), 3, 0), ((0, 6), (10, 16), 2, 2)],
    ids=["a span starts in one and ends in the other", "one is inside the other", "there is a hole"],
)
def test_snaps_of_one_recording(lab, first, second, whole, cut):
    files = [save_snap(lab.folder / f"{name}.tn", *part) for name, part in zip("ab", (first, second))]
    for order in (files, files[::-1]):
        assert len(records(*order)) == len({*range(*first), *range(*second)})
        [work] = report(*order)
        assert (work["count"], work["cut"], work["max_ns"]) == (whole, cut, 30)
