"""The slowest tests of how large a process can make the tracer."""

import os

from harness import assert_one_line_error, build_plain_probes, capped, private_memory, texts, tracenote


def test_sites():
    listed = capped("list", build_plain_probes(262144), memory=1 << 30, status=0).stdout
    assert "many.p262143 " in listed
    assert_one_line_error(capped("list", build_plain_probes(262145), status=1), "262144")


def test_a_flood_of_requests_does_not_grow_the_tracer(lab):
    app = lab.start("app")
    tracer = lab.attach(app, "-X", "maximal=net")

    def flood(numbers):
        for number in numbers:
            app.ask(f"set print=absent{number}.{'x' * 200},trigger=group{{g{number},snap}}")
            app.ask(f"each set none;set count=absent{number};set nonsense;snap")
        return private_memory(tracer.pid), len(os.listdir(f"/proc/{tracer.pid}/fd"))

    memory, descriptors = flood(range(500))
    later_memory, later_descriptors = flood(range(500, 3000))
    assert later_memory - memory < 1024 and later_descriptors - descriptors < 16
    assert len(lab.snaps()) <= 34
    app.ask("each set maximal=net;hit net.2")
    assert texts(tracer.snap()) == ["read 1"]


# Each newline in a path takes four bytes in /proc/PID/maps, so each of these mappings takes 15 KB.
LONG_MAPS = """
import ctypes, os, sys
folder = "/".join(["\\n" * 250] * 15)
os.makedirs(folder)
file = os.open(f"{folder}/file", os.O_CREAT | os.O_RDONLY)
print(flush=True)
sys.stdin.readline()
for _ in range(37000):
    ctypes.CDLL(None).mmap(None, 4096, 1, 2, file, 0)
ctypes.CDLL("libresolv.so.2")  # a new library ends the long pause that follows a slow scan
print(flush=True)
sys.stdin.readline()
"""


def test_mappings_past_the_limit_are_a_gap_or_a_refusal(lab):
    program = lab.start("/usr/bin/python3", "-c", LONG_MAPS)
    tracer = lab.attach(program, "-X", "count=python.gc*")
    program.ask("")
    assert "512 MiB" in tracer.wait_for_message("longer than the limit") and tracer.status()["gaps"]
    # On a busy machine a warning comes first, that reading so much is slow.
    assert "512 MiB" in tracenote("attach", "-p", program.pid, status=1).stderr.splitlines()[-1]
