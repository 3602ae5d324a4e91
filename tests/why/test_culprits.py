"""Culprits that have gone, or that did not end the wait; and locks that only look like mutexes."""

from pathlib import Path

import pytest

from harness import light_form, tracenote, wait_until
from incidents import first_blocking, kernel_records, planted, wait_until_in_futex, why

ABANDONED = "its holder has exited, or was left behind by a fork"


def start(lab, *flags):
    program = lab.start(lab.private_copy("departed"))
    return program, lab.attach(program, "-X", "maximal=all", *flags)


@pytest.mark.parametrize("flags", light_form([[], ["--why"]]), ids=["plain", "why"])
def test_a_mutex_whose_holder_has_exited(lab, flags):
    program, tracer = start(lab, *flags)
    program.tell("exit")
    # Until then it waits in pthread_join.
    [span] = wait_until(lambda: [each for each in why(tracer.snap()) if each["state"] and each["state"]["detail"]])
    assert (span["state"]["kind"], span["state"]["detail"], span["state"]["by"]) == ("lock", ABANDONED, None)
    assert f"({ABANDONED})" in tracer.command("why").stdout


@pytest.mark.heavy
def test_a_mutex_that_was_held_at_a_fork(lab):
    """The parent still has a thread of that number, but it holds only the parent's copy."""
    program, tracer = start(lab, "--follow")
    program.tell("fork")
    child = int(wait_until(Path(f"/proc/{program.pid}/task/{program.pid}/children").read_text))
    wait_until_in_futex(child, 1)
    [state] = [each for each in kernel_records(tracer.snap(), "state") if each["pid"] == child]
    assert (state["kind"], state["detail"], state["holder"]) == ("lock", ABANDONED, None)


@pytest.mark.heavy
@pytest.mark.parametrize("incident", ["lookalike", "lookalike of a stranger's"])
def test_another_kind_of_lock_has_no_holder(lab, incident):
    program, tracer = start(lab, "--why")
    program.tell(incident)
    wait_until_in_futex(program.pid, 1)
    [span] = why(tracer.snap())
    assert (span["state"]["kind"], span["state"]["detail"], span["state"]["by"]) == ("lock", None, None)


@pytest.mark.parametrize("case", light_form([("real-time", "urgent"), ("rival", "burst")]))
def test_a_rival_that_has_exited_keeps_its_name(lab, case):
    """On a busy machine another task may really take more, so this tries until none does."""
    program, tracer = start(lab, "--why")
    incident, name = case

    def find_rival():
        program.ask(incident)
        waits = [each for each in kernel_records(tracer.snap(), "wait") if each["by"] and each["kind"] == "runqueue"]
        names = {each["by"]["thread"] for each in waits if each["duration_ns"] > 10**8}
        assert "bystander" not in names
        return name in names

    wait_until(find_rival)


@pytest.mark.heavy
def test_many_short_processes_of_one_name_are_one_rival(lab):
    program, tracer = start(lab, "--why")

    def find_compilers():
        program.ask("build")
        snap = tracer.snap()
        rivals = [each["causes"][0]["by"] for each in why(snap, "--slowest", 100)]
        # Each of the 60 runs for 3 ms, and they have no one pid.
        found = [rival for rival in rivals if rival and (rival["thread"], rival["pid"]) == ("compiler", None)]
        return any(0.8 * 180e6 < rival["ns"] for rival in found) and snap

    assert "processes named compiler" in tracenote("why", "--slowest", 100, wait_until(find_compilers)).stdout


@pytest.mark.parametrize("incident", light_form(["signal", "timeout", "lost", "processes", "again"]))
def test_a_culprit_that_did_not_end_the_wait(lab, incident):
    program = lab.start(lab.private_copy("handovers"))
    tracer = lab.attach(program, "-X", "maximal=all", "--why", "--follow")
    program.ask(incident)
    cause, role = first_blocking(planted(tracer.snap())["causes"]), "waker" if incident == "again" else "holder"
    assert (cause["kind"], cause["by"]["thread"], cause["by"]["name"]) == ("lock", "hog", "lab.hoard")
    assert cause["by"]["role"] == role and cause["by"]["ns"] > 0.7 * cause["ns"]
    slept = first_blocking(cause["by"]["causes"])
    assert slept["kind"] == "sleep" and (incident not in ("again", "signal") or slept["count"] == 1)
