"""Reports and exports of workloads whose every count is known."""

import collections
import gzip
import json
import math
import os
import pty
import random
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, TRACENOTE, export_formats, json_lines, records, run, tracenote
from marks import HOSTILE, by_path, export, line_of, random_tasks, record, report, walk
MILLISECOND = 10**6


def assert_adds_up(tree, value="value_ns", own="self_ns"):
    for _, node in walk(tree):
        assert node[value] == node[own] + sum(child[value] for child in node["children"])
        values = [child[value] for child in node["children"]]
        assert values == sorted(values, reverse=True)


def durations_by_path():
    """Pairs the records again, in the simplest way."""
    stacks, found = collections.defaultdict(list), collections.defaultdict(list)
    for each in records("t.tn"):
        stack = stacks[each["tid"]]
        if each["type"] == "entry":
            stack.append((f"{each['component']}.{each['name'][:-7]}", int(each["time_ns"])))
        elif each["type"].endswith("exit"):
            path = "/".join(name for name, _ in stack)
            found[path].append(int(each["time_ns"]) - stack.pop()[1])
    return found


def test_the_call_tree():
    record("known")
    tree = report("t.tn", "--tree")
    assert by_path(tree, "count", "failed", "line") == {
        "app.request": (3, 1, None),
        "app.request/db.fetch": (6, 0, None),
        "app.descend": (1, 0, None),
        "app.descend/app.descend": (1, 0, None),
        "app.descend/app.descend/app.descend": (1, 0, None),
        "app.consume": (2, 0, None),
        "app.consume/db.fetch": (2, 0, None),
    }
    assert_adds_up(tree)
    assert by_path(tree, "value_ns", "max_ns") == {
        path: (sum(each), max(each)) for path, each in durations_by_path().items()
    }
    assert by_path(tree, "self_ns")["app.request/db.fetch"] >= 38 * MILLISECOND
    shown = tracenote("report", "t.tn").stdout.split("\n")
    assert shown[0].split()[:2] == ["total", "us"]
    assert float(shown[1].split()[0]) == pytest.approx(tree[0]["value_ns"] / 1000, abs=0.06)


@pytest.mark.heavy
def test_allocations_are_exact():
    record("known")
    tree = report("t.tn", "--alloc")
    assert by_path(tree, "value_bytes", "self_bytes", "count") == {
        "app.request": (6600, 6000, 9),
        "app.request/db.fetch": (600, 600, 6),
        "app.consume": (200, 0, 2),
        "app.consume/db.fetch": (200, 200, 2),
        "app.descend": (24, 8, 3),
        "app.descend/app.descend": (16, 8, 2),
        "app.descend/app.descend/app.descend": (8, 8, 1),
        "(outside spans)": (7, 7, 1),
    }
    assert_adds_up(tree, "value_bytes", "self_bytes")
    hot = report("t.tn", "--alloc", "--hot")
    assert [(each["name"], each["self_bytes"], each["count"]) for each in hot] == [
        ("app.request", 6000, 3),
        ("db.fetch", 800, 8),
        ("app.descend", 24, 3),
        ("(outside spans)", 7, 1),
    ]
    assert "app.request;db.fetch 600\n" in export("folded", "--alloc", "t.tn")


@pytest.mark.heavy
def test_hot_spots_count_recursion_once_and_have_back_traces():
    record("known")
    tree = by_path(report("t.tn"), "value_ns")
    listed = report("t.tn", "--hot")
    assert [each["self_ns"] for each in listed] == sorted(each["self_ns"] for each in listed)[::-1]
    hot = {each["name"]: each for each in listed}
    descend = hot["app.descend"]
    assert descend["count"] == 3
    assert descend["value_ns"] == descend["self_ns"] == tree["app.descend"]
    assert by_path(descend["back_traces"], "count") == {
        "app.descend": 2,
        "app.descend/app.descend": 1,
    }
    assert by_path(hot["db.fetch"]["back_traces"], "count", "value_ns") == {
        "app.request": (6, tree["app.request/db.fetch"]),
        "app.consume": (2, tree["app.consume/db.fetch"]),
    }
    assert hot["app.request"]["back_traces"] == []
    assert "  <- app.request\n" in tracenote("report", "t.tn", "--hot").stdout


@pytest.mark.heavy
def test_coarser_levels_merge_neighbours():
    record("known")
    total = sum(root["value_ns"] for root in report("t.tn"))
    components = report("t.tn", "--by", "component")
    assert by_path(components, "count") == {"app": 6, "app/db": 8}
    assert_adds_up(components)
    files = report("t.tn", "--by", "file")
    assert by_path(files, "count", "self_ns") == {"tests/programs/marks.c": (6, total)}


@pytest.mark.heavy
def test_callers_split_a_node_by_line():
    record("known", flags=["-X", "callers"])
    [request] = [root for root in report("t.tn") if root["name"] == "app.request"]
    first, second = line_of("the first call"), line_of("the second call")
    assert {node["line"]: node["count"] for node in request["children"]} == {first: 3, second: 3}
    [fetch] = [each for each in report("t.tn", "--hot") if each["name"] == "db.fetch"]
    assert {each["line"] for each in fetch["back_traces"]} == {first, second, line_of("fetch(9")}


@pytest.mark.heavy
def test_a_scope_ends_within_its_function_and_a_task_has_no_line():
    record("known", "library", flags=["-X", "callers,methods=descend"])
    hot = {each["name"]: each for each in report("t.tn", "--hot")}
    assert [(hot[name]["count"], hot[name]["cut"]) for name in ("mt.descend", "app.descend")] == [
        (3, 0),
        (3, 0),
    ]
    assert by_path(report("t.tn"), "line")["rpc.call"] is None


@pytest.mark.heavy
def test_the_slowest_spans_have_their_arguments_and_tags():
    record("known")
    every = sorted(sum(durations_by_path().values(), []), reverse=True)
    assert [span["duration_ns"] for span in report("t.tn", "--slowest", 5)] == every[:5]
    spans = {span["text"]: span for span in report("t.tn", "--slowest", 99)}
    second = spans["request 2 for grace"]
    assert second["args"] == {"id": 2, "user": "grace"} and not second["failed"]
    assert second["tags"] == {"size": 20, "route": "/grace/2"}
    third = spans["request 3 for ada"]
    assert (third["failed"], third["exit_text"]) == (True, "code 500")
    assert spans["key 9"]["within"] == ["app.consume"]
    assert "tag route = /grace/2\n" in tracenote("report", "t.tn", "--slowest", 99).stdout


@pytest.mark.heavy
def test_filters_choose_among_whole_spans():
    record("known")
    assert by_path(report("t.tn", "--only", "db"), "count") == {"db.fetch": 8}
    assert by_path(report("t.tn", "--only", "db.fetch", "--alloc"), "value_bytes") == {
        "db.fetch": 800
    }
    assert by_path(report("t.tn", "--only", "app.request", "--alloc"), "value_bytes") == {
        "app.request": 6000
    }
    assert report("t.tn", "--only", "{app.request,!app.buffer}", "--alloc") == []
    assert by_path(report("t.tn", "--threads", "consumer"), "count") == {
        "app.consume": 1,
        "app.consume/db.fetch": 1,
    }


@pytest.mark.heavy
def test_a_chosen_span_has_its_own_tags_and_no_others():
    record(
        "enter 1", "tag k 1", "tag k 2", "tag\tk (1)\t7", "start a", "tag inner x", "stop", "leave"
    )
    for only in ("app.outer", "app.outer,tn.tag"):
        [span] = report("t.tn", "--slowest", 9, "--only", only)
        assert span["tags"] == {"k": "1", "k (1)": "2", "k (1) (1)": "7"}


@pytest.mark.heavy
def test_a_span_that_is_dated_back_leaves_its_parent_alone():
    record("start handle 9000", "start waiting 1000", "stop - 9100", "stop - 9500")
    assert by_path(report("t.tn"), "value_ns", "self_ns") == {
        "waiting": (8100, 8100),
        "handle": (500, 500),
    }


@pytest.mark.heavy
def test_an_incremental_counter_is_summed_in_order_of_time():
    record("add 1 1000", "add 2 3000", "add 100 2000", "add 4 3000")
    events = json.loads(export("chrome", "t.tn"))["traceEvents"]
    levels = [(each["ts"], each["args"]["bytes"] / 1024) for each in events if each["ph"] == "C"]
    assert levels == [(1, 1), (2, 101), (3, 103), (3, 107)]


@pytest.mark.heavy
def test_percentiles_are_within_their_stated_error():
    choose = random.Random(1)
    lengths = sorted(int(2 ** choose.uniform(0, 36)) for _ in range(1000))
    shuffled = choose.sample(lengths, len(lengths))
    record(*(line for each in shuffled for line in ("start a 5", f"stop a {5 + each}")))
    [node] = report("t.tn")
    assert report("t.tn", "--hot")[0]["p99_ns"] == node["p99_ns"]
    assert (node["value_ns"], node["max_ns"]) == (sum(lengths), lengths[-1])
    assert node["mean_ns"] == sum(lengths) // 1000
    assert node["p50_ns"] == pytest.approx(lengths[499], rel=0.016)
    assert node["p99_ns"] == pytest.approx(lengths[989], rel=0.016)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(3))
def test_overlapping_explicit_times_still_add_up(seed):
    commands, spans = random_tasks(seed, 200)
    record(*commands)
    tree = report("t.tn")
    assert_adds_up(tree)
    assert {node["name"]: node["max_ns"] for _, node in walk(tree)} == {
        name: end - start for name, (start, end) in spans.items()
    }


@pytest.mark.heavy
def test_folded_stacks_hold_each_self_time():
    record("known")
    lines = dict(line.rsplit(" ", 1) for line in export("folded", "t.tn").splitlines())
    assert lines == {";".join(path): str(node["self_ns"]) for path, node in walk(report("t.tn"))}


def attributes(owner):
    return {each["key"]: next(iter(each["value"].items())) for each in owner["attributes"]}


@pytest.mark.heavy
def test_otlp_spans():
    record("known")
    [request] = json_lines(export("otlp", "t.tn"))
    assert export("otlp", "t.tn") == export("otlp", "t.tn")
    parent, child = request["resourceSpans"]
    assert attributes(parent["resource"])["service.name"] == ("stringValue", "marks")
    assert (
        attributes(parent["resource"])["process.pid"]
        != attributes(child["resource"])["process.pid"]
    )
    spans = parent["scopeSpans"][0]["spans"] + child["scopeSpans"][0]["spans"]
    by_id = {span["spanId"]: span for span in spans}
    found = collections.defaultdict(list)
    for span in spans:
        assert len(bytes.fromhex(span["traceId"])) == 16 and len(bytes.fromhex(span["spanId"])) == 8
        path, above = span["name"], span
        while above := by_id.get(above.get("parentSpanId")):
            assert above["traceId"] == span["traceId"]
            path = f"{above['name']}/{path}"
        found[path].append(int(span["endTimeUnixNano"]) - int(span["startTimeUnixNano"]))
    assert found == durations_by_path()
    assert len({span["traceId"] for span in spans}) == 6
    requests = [span for span in spans if span["name"] == "app.request"]
    assert [span.get("status") for span in requests] == [None, None, {"code": 2}]
    assert attributes(requests[1])["size"] == ("intValue", "20")
    assert attributes(requests[1]["events"][1])["arg1"] == ("doubleValue", 2.5)
    sender = {key: requests[1][key] for key in ("traceId", "spanId")}
    assert [span["links"] for span in spans if "links" in span] == [[sender], [sender]]


@pytest.mark.heavy
def test_otlp_lines_fit_a_collector():
    record("flood 10000 1", flags=["--ring-size", "8m"])
    lines = export("otlp", "t.tn").splitlines()
    assert len(lines) > 2 and max(map(len, lines)) < 2**20
    batches = [json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"] for line in lines]
    assert len({span["spanId"] for batch in batches for span in batch}) == 10000
    large = [f"tag key{n} " + "\1" * 4000 for n in range(60)]
    record("start a", *large, "stop", flags=["-X", "maxstringlength=4096"])
    [line] = export("otlp", "t.tn").splitlines()
    assert len(line) < 2**20 and '"droppedAttributesCount":55' in line


def test_traced_text_stays_text():
    text = HOSTILE + "\udcff"
    record(
        f"name\t{text[:14]}",
        f"start\t{text}",
        f"tag\t{text}\t{text}",
        f"event\t{text}",
        *(f"count\t{text}\t{value}" for value in ("1", "nan", "inf")),
        "stop",
    )
    for flags in ([], ["--hot"], ["--slowest", 1]):
        shown = tracenote("report", "t.tn", *flags).stdout
        assert "\\x1b[2J" in shown and not {"\x1b", "\u202e"} & set(shown)
        assert report("t.tn", *flags)[0]["name"] == HOSTILE + "\ufffd"
    [line] = export("folded", "t.tn").splitlines()
    assert line.isascii() and line.isprintable() and "a\\x3bb" in line and ";" not in line
    for to in ("chrome", "otlp"):
        result = tracenote("export", "--to", to, "-o", "-", "t.tn")
        json.loads(result.stdout, parse_constant=pytest.fail)
        assert ("not finite: 2;" in result.stderr) == (to == "chrome")
    for to in ("pprof", "perfetto"):
        tracenote("export", "--to", to, "-o", to, "t.tn")
    assert b"\x1b[2J" not in gzip.decompress(Path("pprof").read_bytes())
    assert (HOSTILE + "\ufffd").encode() in Path("perfetto").read_bytes()


@pytest.mark.heavy
def test_what_is_past_a_limit_is_counted_and_said():
    record(*["start deep"] * 300, *(f"tag key{n} x" for n in range(130)), *["stop"] * 300)
    result = tracenote("report", "--hot", "--json", "--by", "span", "t.tn")
    assert json.loads(result.stdout)[0]["count"] == 300
    assert "too deep for the tree: 44;" in result.stderr
    assert "tags past a span's limit: 2;" in result.stderr
    record(*["enter 1"] * 5000, "leave")
    notes = tracenote("export", "--to", "folded", "-o", "-", "t.tn").stderr
    assert "cut spans: 4999;" in notes and "too many spans were open: 1;" in notes


@pytest.mark.heavy
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="a sanitizer has memory of its own")
@pytest.mark.unsanitized
@pytest.mark.kernel_way  # it tests the readers
def test_a_long_trace_streams_and_shows_progress():
    """Each span has a name and a link of its own, which is the most that there is to remember."""
    record("flood 300000 300000", flags=["--ring-size", "128m"])
    commands = [["report"], ["report", "--hot"], ["report", "--html", "/dev/null"]]
    for command in commands + [["export", "--to", to, "-o", "/dev/null"] for to in export_formats()]:
        child = subprocess.Popen(
            ["prlimit", f"--data={200 * 10**6}", TRACENOTE, *command, "t.tn"],
            stdout=subprocess.DEVNULL,
        )
        assert child.wait() == 0, command
    result = tracenote("report", "--json", "t.tn")
    assert sum(root["count"] for root in json.loads(result.stdout)) == 300000
    assert "as (other)" in result.stderr and "\r" not in result.stderr
    # From a pipe that is fed until progress shows, so that it does not depend on speed.
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    with subprocess.Popen(
        [TRACENOTE, "report", "-"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=terminal,
    ) as child:
        shown = b""
        while b"records" not in shown:
            child.stdin.write(Path("t.tn").read_bytes())
            try:
                shown += os.read(screen, 4096)
            except BlockingIOError:
                assert child.poll() is None
        child.kill()
    os.close(screen)
    os.close(terminal)
    assert shown.startswith(b"\rtracenote: read ")


@pytest.mark.heavy
def test_the_library_reads_what_the_commands_read():
    record(
        "known",
        "clocks",
        flags=["-X", "minimal=db,maximal=app,trigger=tpnid{app.cached,stacktrace}"],
    )
    lines = run(BUILD / "tests/reader/walk", "t.tn").stdout.splitlines()
    expected = []
    for each in records("t.tn"):
        time, values = int(each["time_ns"]), each["args"] or []
        stack = each.get("stack") or [{}]
        expected.append(
            [each[key] for key in ("type", "component", "container", "name", "id", "level")]
            + [",".join(each["groups"]), time, time // MILLISECOND, each["time"][11:-1]]
            + [each.get("at_ns"), *(each[key] for key in ("pid", "tid", "thread", "cpu"))]
            + [each["template"], each["text"], stack[0].get("function"), *values]
        )
    for path, node in walk(report("t.tn")):
        values = [node["value_ns"] // 1000, node["self_ns"], node["max_ns"], node["line"] or -1]
        expected.append([len(path), node["name"], node["count"], *values])
    assert [line.split("|") for line in lines] == [list(map(str, each)) for each in expected]
    assert "is not a trace" in run(BUILD / "tests/reader/walk", ROOT / "LICENSE", status=1).stderr
    shown = run(BUILD / "examples/hottest", "t.tn").stdout.split()
    hottest = report("t.tn", "--hot")[0]
    assert (int(shown[0]), shown[3]) == (math.floor(hottest["self_ns"] / 1000), hottest["name"])
