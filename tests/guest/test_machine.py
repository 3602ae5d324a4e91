"""Tests that change the whole machine, so they run only in a VM. Lockdown cannot be undone."""

import os
from pathlib import Path

import pytest

from harness import IN_VM, assert_one_line_error, records, run, tracenote, wait_until

pytestmark = pytest.mark.skipif(not IN_VM, reason="it would change the host")
SECOND_CPU = Path("/sys/devices/system/cpu/cpu1/online")


def count_rings(pid):
    """Each has two mappings, and the recorder's other rings are smaller than 2 MiB."""
    lines = [line for line in Path(f"/proc/{pid}/maps").read_text().split("\n") if "bpf-map" in line]
    ends = [[int(address, 16) for address in line.split()[0].split("-")] for line in lines]
    return sum(end - start == 2 * (2 << 20) + 4096 for start, end in ends)


def test_a_cpu_that_comes_online_gets_a_ring_and_loses_nothing(lab):
    puppet = lab.start()
    SECOND_CPU.write_text("0")
    try:
        tracer = lab.attach(puppet, "-o", "t.tn", "-X", "maximal=load")
        assert count_rings(tracer.pid) == 1
        tracer.pause()
    finally:
        SECOND_CPU.write_text("1")
    os.sched_setaffinity(puppet.pid, {1})
    puppet.ask("tick 100")
    tracer.unpause()
    wait_until(lambda: count_rings(tracer.pid) == 2)
    puppet.ask("tick 100")
    assert tracer.counts()["load.tick"] == 200
    tracer.interrupt()
    assert [(each["cpu"], each["args"][1]) for each in records("t.tn")] == [(1, i) for i in range(100)] * 2


def test_doctor_names_lockdown():
    run("mount", "-t", "securityfs", "none", "/sys/kernel/security")
    Path("/sys/kernel/security/lockdown").write_text("integrity")
    assert "tracing      works" in tracenote("doctor").stdout
    Path("/sys/kernel/security/lockdown").write_text("confidentiality")
    assert_one_line_error(tracenote("doctor", status=1), "lockdown=confidentiality")
