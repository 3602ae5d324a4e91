"""The matcher of requests in user space, and both in BPF, pass tests/request_cases.txt."""

import pytest

from harness import PROGRAMS, ROOT, records, tracenote
from keyed import ask_json, record

LINES = [line.split() for line in (ROOT / "tests/request_cases.txt").read_text().splitlines() if line[:1].isdigit()]
STEPS = "; ".join(" ".join(words[:3]) for words in LINES)
EXITS = [words for words in LINES if words[1] in ("exit", "fail")]
# Each paired entry's text, and whether it failed, in the order of the exits.
PAIRED = [(f"GET /{words[4]}", words[1] == "fail") for words in EXITS if "pairs" in words]
QUERY = r'span:web:request { printf("%s,%d\n", text, failed) }'


def pairs_in(output):
    found = [line.split(",") for line in output.splitlines() if line.startswith("GET")]
    return [(text, failed == "1") for text, failed in found]


@pytest.mark.heavy
def test_a_report_and_a_query_on_a_trace(lab):
    record(lab, STEPS)
    spans = [each for each in ask_json("report", "--slowest", 1000, "t.tn") if each["name"] == "web.request"]
    assert sorted((each["text"], each["failed"]) for each in spans) == sorted(PAIRED)
    assert pairs_in(tracenote("query", "-r", "t.tn", "-e", QUERY).stdout) == PAIRED


def test_a_live_query():
    assert pairs_in(tracenote("query", "-c", PROGRAMS / "keyed", "-e", QUERY, input=f"{STEPS}\n").stdout) == PAIRED


def test_slow_triggers(lab):
    """Every request is slow, so an exit gets a stack if it is paired."""
    record(lab, STEPS, "-X", "trigger=slow{web.request,1ns,stacktrace}")
    exits = [each for each in records("t.tn", "--only", "web.request") if each["type"] in ("exit", "exception_exit")]
    assert ["stack" in each for each in exits] == ["pairs" in words for words in EXITS]
