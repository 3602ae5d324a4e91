"""Damaged, hostile and unusual traces. `capped` fails if the time or the memory runs out."""

import json
from pathlib import Path

from crafted import (
    ENTRY,
    EVENT,
    EXIT,
    FILE_HEADER,
    INT32,
    STRING,
    SUMMARY,
    argument,
    chunk,
    chunk_header,
    clock,
    entry,
    gap,
    hit,
    number,
    process,
    save,
    site,
    thread,
    trace,
)
from harness import assert_one_line_error, capped, info, json_lines, records, tracenote
from marks import export, report

MIB = 1 << 20
START = clock(1000) + thread(1, 1)
SPAN = site(0, "work__entry", ENTRY) + site(1, "work__exit", EXIT)
ONE_EVENT = START + site(0, "first") + hit(0)


def test_a_chunk_that_lost_more_bytes_than_follow_it_is_damage():
    short = chunk(1, ONE_EVENT + hit(0) * 1000)[:100]
    path = save(FILE_HEADER + chunk(0, ONE_EVENT) + short + chunk(2, SUMMARY))
    assert len(records(path, status=1)) == 1
    assert_one_line_error(tracenote("info", path, status=1), "damaged in 1 place")


def test_headers_that_each_claim_the_rest_of_the_file():
    claims = chunk_header(0, 1, 4 * MIB, 0) * 200000
    path = save(FILE_HEADER + claims + chunk(1, ONE_EVENT + SUMMARY))
    assert len(json_lines(capped("format", "--json", path, status=1).stdout)) == 1


def test_joined_files_keep_their_own_names_and_frames():
    def named(name):
        origin = entry(11, 0, name, "", 0, "", 0) + entry(12, 1, 0)
        return trace(START, site(0, name), origin, hit(0))

    path = save(named("first") + named("second"))
    found = [(each["name"], each["caller"]["function"]) for each in records(path, status=1)]
    assert found == [("first", "first"), ("second", "second")]
    assert_one_line_error(tracenote("info", path, status=1), "several traces")


def test_any_amount_of_what_a_later_version_adds_is_skipped():
    unknown = [chunk(each, number(31) + number(3 * MIB), zeros=3 * MIB) for each in range(90)]
    summary = info(save(FILE_HEADER + b"".join(unknown) + chunk(90, ONE_EVENT + SUMMARY)))
    assert summary["complete"] and summary["records"] == 1


def test_a_loss_of_a_later_version_s_source_is_skipped():
    later, known = (entry(15, 7, 0, 0, "ring full", source) for source in (2, 1))
    found = records("--kernel", save(trace(ONE_EVENT, later, known, hit(0))))
    assert [(each["type"], each.get("source")) for each in found] == [
        ("event", None),
        ("kernel_lost", "samples"),
        ("event", None),
    ]


def test_only_numbers_have_names():
    named = site(1, "second", EVENT, "%s", argument("text", STRING, "0=" + "x" * 5000))
    path = save(trace(ONE_EVENT, named, hit(1, "")))
    assert [each["name"] for each in records(path, status=1)] == ["first"]


def test_indenting_threads_that_never_leave_their_spans():
    entries = (thread(1, tid) + hit(0) for tid in range(1, 40000))
    path = save(trace(START, SPAN, *entries, hit(0)))
    lines = capped("format", "--indent", path, memory=64 * MIB, status=0).stdout.splitlines()
    assert lines[-1].endswith("Entry        >") and lines[-2].endswith("Entry      >")


def mark_columns(*paths):
    lines = tracenote("format", "--indent", *paths).stdout.splitlines()
    return [line.index(">") for line in lines if line.endswith(">")]


def test_long_names_do_not_look_like_depth():
    names = ["a", "query__rewrite__start", "x" * 200]
    entries = [site(index, name, ENTRY) for index, name in enumerate(names, 2)]
    entries.append(site(5, "b", ENTRY, component="c" * 30))
    hits = (hit(index) + hit(1) for index in range(2, 6))
    columns = mark_columns(save(trace(START, SPAN, *entries, *hits)))
    assert columns == columns[:1] * 4
    assert "query__rewrite__start " in tracenote("format", "--indent", "t.tn").stdout


def test_merged_files_that_share_a_tid_are_indented_apart():
    Path("other.tn").write_bytes(trace(clock(1005), thread(1, 1), SPAN, hit(0), hit(0)))
    columns = mark_columns(save(trace(START, SPAN, hit(0), hit(0))), "other.tn")
    assert [column - columns[0] for column in columns] == [0, 0, 2, 2]


def test_a_gap_of_no_process_in_particular_says_so():
    lines = tracenote("format", save(trace(START, SPAN, gap(0), gap(7)))).stdout
    assert "some processes were not watched" in lines and "process 7 was not watched" in lines


def test_many_gaps_among_many_processes():
    entries = (thread(pid, pid) + hit(0) for pid in range(1, 30001))
    path = save(trace(START, SPAN, *entries, gap(1) * 300000, hit(1)))
    [node] = json.loads(capped("report", "--json", path, status=0).stdout)
    assert (node["count"], node["cut"]) == (1, 29999)


def test_many_threads_among_many_processes():
    """More threads than are remembered, so that each is named again when it comes back."""
    threads = START + b"".join(thread(1, tid) + hit(0) for tid in range(1, 66000))
    commands = process(1, "before") + process(1, "after") + process(2, "other") * 250000
    path = save(FILE_HEADER + chunk(0, commands + ONE_EVENT) + chunk(1, threads * 3 + SUMMARY))
    capped("export", "--to", "perfetto", "-o", "out", path, status=0)
    assert b"after" in Path("out").read_bytes() and b"before" not in Path("out").read_bytes()


def test_text_goes_on_after_a_nul():
    opening = site(0, "work__entry", ENTRY, "a%cz", argument("letter", INT32))
    path = save(trace(START, opening, site(1, "work__exit", EXIT), hit(0, 0), hit(1)))
    assert report(path, "--slowest", 1)[0]["text"] == "a\0z"
    assert "text = a\\x00z" in tracenote("report", path, "--slowest", 1).stdout
    for to, shown in (("chrome", "a\\u0000z"), ("otlp", "a\\u0000z"), ("perfetto", "a\0z")):
        assert shown.encode() in tracenote("export", "--to", to, "-o", "-", path, text=False).stdout


def test_an_argument_never_shares_a_key_with_an_exports_own():
    names = [argument(name, INT32) for name in ("thread.id", "tracenote_cut")]
    path = save(trace(START, site(0, "work__entry", ENTRY, "%d%d", *names), hit(0, 7, 8)))
    [span] = json.loads(export("otlp", path))["resourceSpans"][0]["scopeSpans"][0]["spans"]
    assert [(each["key"], *each["value"].values()) for each in span["attributes"]] == [
        ("thread.id", "7"),
        ("tracenote_cut (1)", "8"),
        ("text", "78"),
        ("thread.name", "thread"),
        ("tracenote_cut", "unfinished"),
    ]


def test_a_start_before_time_0_is_counted_once():
    timed = site(0, "work__entry", ENTRY, flags=1)
    path = save(trace(START, timed, site(1, "work__exit", EXIT), hit(0, -5, 1), hit(1)))
    assert "time 0: 1;" in tracenote("export", "--to", "chrome", "-o", "-", path).stderr


def test_a_trace_with_a_damaged_start_is_not_overwritten():
    damaged = b"?" + trace(ONE_EVENT)[1:]
    result = tracenote("export", "--to", "chrome", "-o", save(damaged), "t.tn", status=1)
    assert_one_line_error(result, "is a trace")
    assert Path("t.tn").read_bytes() == damaged
