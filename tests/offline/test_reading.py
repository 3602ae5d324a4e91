"""`format` and `info`, on a trace of format 1 that every later build must read the same."""

import struct
import zlib

import pytest

from harness import (
    ROOT,
    TRACENOTE,
    assert_one_line_error,
    info,
    json_lines,
    records,
    run,
    tracenote,
)

KEPT = ROOT / "tests/kept/trace-1.tn"
EXPECTED = json_lines((ROOT / "tests/kept/trace-1.json").read_text())
HITS = [record for record in EXPECTED if record["type"] != "lost"]


def hits(*arguments):
    return [record for record in records(KEPT, *arguments) if record["type"] != "lost"]


def test_the_kept_trace_has_its_run_of_ticks():
    ticks = [record["args"] for record in hits("--only", "load.tick")]
    assert ticks == [[0, i, 3 * i] for i in range(682, 1169)]
    summary = info(KEPT)
    assert summary["complete"] and summary["records"] == len(HITS) + len(ticks)
    assert (summary["lost"], summary["overwritten"], summary["counts"]["load.tick"]) == (
        1831,
        682,
        3000,
    )
    assert [span["name"] for span in summary["open_spans"]] == ["db.query"]


def test_the_formatters_layout():
    lines = tracenote("format", KEPT, "--indent").stdout.splitlines()
    heading = lines.index(
        "Time (UTC)          Thread ID          Tracepoint ID       Name                 Type        Tracepoint Data"
    )
    main, worker = (f"0x{HITS[i]['tid']:016x}" for i in (0, 3))
    assert [line[:18] for line in lines[heading + 1 : heading + 7]] == [
        record["time"][11:29] for record in HITS[:6]
    ]
    assert [line[19:] for line in lines[heading + 1 : heading + 7]] == [
        f"*{main} net.0               call__entry          Entry      >open 1",
        f" {main} net.2               read                 Event         read 2",
        f" {main} net.3               timeout              Exception    * timeout 3",
        f"*{worker} db.2                sync                 Event       sync ???",
        f"*{main} net.4               tunnel__fail         Exit         *<failed 5",
        f" {main} net.1               call__exit           Exit       <done 6",
    ]
    assert any("*** lost" in line for line in lines) and any(
        line.startswith("open span") for line in lines
    )


def test_filters():
    worker = HITS[3]
    for threads in (str(worker["tid"]), hex(worker["tid"]), "1, w*-1"):
        assert hits("--threads", threads) == [r for r in hits() if r["tid"] == worker["tid"]]
    assert [r["text"] for r in hits("--only", "net.call")] == ["open 1", "done 6"]
    assert [r["text"] for r in hits("--only", "net{exception},!net.3")] == ["failed 5"]
    assert {r["component"] for r in hits("--only", "!net,text")} == {"db", "load"}
    assert "nothing in the trace matches" in tracenote("format", KEPT, "--only", "net.raed").stderr
    assert "^" in tracenote("format", KEPT, "--only", "net{", status=2).stderr


@pytest.mark.parametrize(
    "spell",
    [
        lambda record: record["time"],
        lambda record: record["time_ns"],
        lambda record: record["time"][11:29],
        lambda record: record["time"].replace("T", " ").replace("Z", "+00:00"),
        lambda record: f"{int(record['time_ns']) - int(HITS[0]['time_ns'])}ns",
    ],
)
def test_each_way_to_give_a_time(spell):
    assert hits("--since", spell(HITS[1]), "--until", spell(HITS[3])) == hits()[1:4]


def test_dates_outside_the_range_of_a_time_ns():
    assert hits("--since", "1969-01-01", "--until", "2600-01-01") == hits()
    assert hits("--since", "1970-01-01T00:00+01:00") == hits()
    assert hits("--since", "2600-01-01") == hits("--until", "1969-01-01") == []
    assert_one_line_error(
        tracenote("format", KEPT, "--since", "2026-02-30", status=2), "not a time"
    )


def test_a_file_given_twice_counts_once_and_a_pipe_reads():
    assert records(KEPT, KEPT) == records(KEPT)
    piped = tracenote("format", "--json", "-", input=KEPT.read_bytes(), text=False).stdout
    assert json_lines(piped.decode()) == records(KEPT)


def test_damage_is_reported_after_the_intact_records(lab):
    whole = KEPT.read_bytes()
    (lab.folder / "cut.tn").write_bytes(whole[:-3])
    (lab.folder / "flipped.tn").write_bytes(whole[:50] + bytes([whole[50] ^ 1]) + whole[51:])
    for name, words in (("cut.tn", "cut short"), ("flipped.tn", "damaged in 1 place")):
        assert records(name, status=1) == records(KEPT)
        assert_one_line_error(tracenote("format", name, status=1), words)
        assert not info(name, status=1)["complete"]


def test_bad_input(lab):
    later = KEPT.read_bytes()[:8] + struct.pack("<HH", 2, 0)
    (lab.folder / "later.tn").write_bytes(later + struct.pack("<I", zlib.crc32(later)))
    (lab.folder / "empty.tn").write_bytes(b"")
    for command in ("format", "info"):
        for path, words in [
            ("absent", "No such file"),
            ("/bin/sh", "not a trace"),
            (".", "directory"),
            ("empty.tn", "empty"),
            ("later.tn", "upgrade"),
        ]:
            assert_one_line_error(tracenote(command, path, status=1), path, words)
    assert_one_line_error(tracenote("format", KEPT, "--since", "noon", status=2), "noon")


def test_a_full_disk_is_an_error():
    assert_one_line_error(
        run("sh", "-c", '"$0" format "$1" >/dev/full', TRACENOTE, KEPT, status=1), "No space left"
    )
