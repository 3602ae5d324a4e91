"""Waits under the threshold add up to the right causes, and take no stack from a long one."""

import pytest

from harness import texts
from incidents import (
    AMOUNT,
    about_blocked,
    first_blocking,
    functions,
    kernel_records,
    plant,
    planted,
    requests,
    start,
    why,
)


def time_in(function, causes):
    return sum(each["ns"] for each in causes if each["kind"] != "cpu" and function in functions(each["stack"] or []))


@pytest.mark.heavy
@pytest.mark.parametrize("incident", ["doze", "doze_unevenly"], ids=["alone", "between long ones"])
def test_short_waits_add_up_to_a_cause(lab, incident):
    program, tracer = start(lab, "--why")
    _, truth = plant(program, f"{incident} 600")
    # A long sleep may have no stack, and is then a cause of its own. A busy machine makes any sleep long.
    sleeps = [each for each in planted(tracer.snap())["causes"] if each["kind"] == "sleep"]
    assert sum(each["ns"] for each in sleeps) == about_blocked(truth)
    assert {tuple(functions(each["stack"])[:2]) for each in sleeps if each["stack"]} == {("nap", incident)}
    assert 550 < sum(each["count"] for each in sleeps) <= 600


@pytest.mark.heavy
def test_short_waits_add_up_across_inner_spans_and_are_not_blamed_on_the_wrong_one(lab):
    program, tracer = start(lab, "--why")
    _, truth = plant(program, "queries 300")
    causes = requests(snap := tracer.snap())["queries 300"]["causes"]
    sleeps = [each for each in causes if each["kind"] == "sleep"]
    assert {functions(each["stack"])[1] for each in sleeps if each["stack"]} == {"run_query", "run_queries"}
    assert sum(each["ns"] for each in sleeps) == about_blocked(truth)
    inner = [cause for each in why(snap, "--span", "lab.query", "--slowest", 300) for cause in each["causes"]]
    assert {functions(each["stack"])[1] for each in inner if each["kind"] == "sleep" and each["stack"]} <= {"run_query"}


def test_a_long_wait_among_a_flood_of_short_ones_has_its_stack(lab):
    """By then the thread has used up what it may copy, so the tracer has to read the stack."""
    program, tracer = start(lab, "-X", "waits=100ms")
    plant(program, f"lull {5 * AMOUNT}")
    cause = first_blocking(planted(tracer.snap())["causes"])
    assert cause["ns"] >= 5e6 * AMOUNT and cause["by"]["thread"] == "echo"
    assert functions(cause["stack"]) == ["fetch", "exchange", "chatter_until_lull", "serve", "main"]


@pytest.mark.heavy
def test_a_wait_with_no_stack_is_not_given_the_line_of_another(lab):
    """Each request has brief sleeps in one function, which use up the copies, and then a longer one in another."""
    program, tracer = start(lab, "--why")
    for number in range(8):
        plant(program, f"fidget {2000 + number}; sleep 3")
    snap = tracer.snap()
    # By the records, as a thread that is preempted just as it goes to sleep spends that time on a run queue.
    waits = [each for each in kernel_records(snap, "wait") if each["kind"] == "sleep" and each["count"] == 1]
    without_stack = sum(each["duration_ns"] for each in waits if not each["stack"])
    sleeps = [each for request in requests(snap).values() for each in request["causes"] if each["kind"] == "sleep"]
    assert sum(each["ns"] for each in sleeps if not each["stack"]) > 0.9 * without_stack > 0


@pytest.mark.heavy
def test_a_thread_that_mostly_sleeps_has_the_stack_of_each_long_wait(lab):
    program, tracer = start(lab, "--why")
    plant(program, "doze 1000; sleep 3; doze 50; sleep 3; doze 50; sleep 3")
    waits = [each for each in kernel_records(tracer.snap(), "wait") if each["kind"] == "sleep"]
    assert sum(each["count"] for each in waits if each["stack"] and "rest" in functions(each["stack"])) == 3


@pytest.mark.heavy
@pytest.mark.parametrize(
    "incident, first, second", [("callers", "nap_long", "nap_short"), ("peers", "ask_database", "ask_cache")]
)
def test_two_callers_of_one_function_each_get_their_own_time(lab, incident, first, second):
    program, tracer = start(lab, "-X", "waits=2ms")
    _, truth = plant(program, f"{incident} 1000")
    causes = planted(snap := tracer.snap())["causes"]
    in_first = int(texts(snap, "--only", "lab.note")[0])
    unplaced = sum(each["ns"] for each in causes if each["kind"] not in ("cpu", "runqueue") and not each["stack"])
    # Which wait gets a record is partly chance.
    error = 0.05 * truth.blocked + truth.runnable / 2 + unplaced
    assert time_in(first, causes) == truth.about(in_first, error)
    assert time_in(second, causes) == truth.about(truth.blocked - in_first, error)


@pytest.mark.heavy
def test_a_peer_is_followed_through_every_one_of_many_waits(lab):
    program, tracer = start(lab, "-X", "waits=50us")
    plant(program, "peers 1000")
    peers = [each["by"] for each in planted(tracer.snap())["causes"] if each["kind"] == "network" and each["by"]]
    for peer in peers:
        assert not peer["causes"] or sum(each["ns"] for each in peer["causes"]) == peer["ns"]
    causes = [each for peer in peers if peer["thread"] == "database" for each in peer["causes"]]
    assert sum(each["count"] for each in causes if each["kind"] == "sleep") > 500


@pytest.mark.heavy
def test_waits_at_more_places_than_there_are_sums_keep_their_kind(lab):
    program, tracer = start(lab, "--why")
    _, truth = plant(program, "places 2000")
    causes = planted(tracer.snap())["causes"]
    assert sum(each["ns"] for each in causes if each["kind"] == "sleep") == about_blocked(truth)


@pytest.mark.heavy
def test_a_place_with_long_waits_has_its_stack_among_floods_elsewhere(lab):
    """Each is over before the tracer could read the stack, so only a copy has it."""
    program, tracer = start(lab, "--why")
    for _ in range(8):
        plant(program, "chatter 5000; sleep 3")
    waits = [each for each in kernel_records(tracer.snap(), "wait") if each["kind"] == "sleep"]
    # All but the first, unless the thread was preempted through one.
    assert [functions(each["stack"] or [])[:2] for each in waits].count(["nap", "rest"]) >= 6
