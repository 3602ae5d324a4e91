"""Drives tests/programs/lane/lanes.c, with BPF and without it."""

import os

import pytest

from harness import FAST_PROGRAMS, IN_VM, TRACENOTE, open_files, run

LANES = FAST_PROGRAMS / "lanes"
PLUGIN = FAST_PROGRAMS / "plugins/plugin.so"
# The same user, as in a container that has dropped every capability.
NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
NO_RSEQ = ["env", "GLIBC_TUNABLES=glibc.pthread.rseq=0"]
COUNT = 2000 if IN_VM else 50000


class Bench:
    """Starts programs and recorders, all with BPF or all without."""

    def __init__(self, lab, has_bpf):
        self.lab, self.has_bpf = lab, has_bpf
        self.prefix = [] if has_bpf else NO_CAPABILITIES
        self.path = lab.private_copy(LANES)

    def start(self, *wrapper, **options):
        return self.lab.start(*self.prefix, *wrapper, self.path, **options)

    def attach(self, program, options, *flags, wrapper=(), **keywords):
        return self.lab.attach(program, "-X", options, *flags, prefix=[*self.prefix, *wrapper], **keywords)

    def launch(self, options, *words, **keywords):
        return self.lab.launch("-X", options, *words, prefix=self.prefix, **keywords)

    def refusal(self, *arguments):
        return run(*self.prefix, TRACENOTE, *arguments, status=1)


def both_ways(test):
    """Gives the test a `bench` with BPF, and one without."""
    return pytest.mark.parametrize("bench", [True, False], ids=["bpf", "no-bpf"], indirect=True)(test)


with_bpf = pytest.mark.parametrize("bench", [True], ids=["bpf"], indirect=True)
without_bpf = pytest.mark.parametrize("bench", [False], ids=["no-bpf"], indirect=True)


def lane_descriptor(pid):
    [path] = [each for each, name in open_files(pid).items() if name.startswith(("/memfd:tracenote", "/dev/shm/#"))]
    return path


def words_written(pid):
    """To the lane's rings, as their heads have it (docs/reference/lane-format.md)."""
    with open(lane_descriptor(pid), "rb") as lane:
        ring_count = int.from_bytes(os.pread(lane.fileno(), 4, 16), "little")
        heads = [os.pread(lane.fileno(), 6, 65536 + 128 * ring) for ring in range(ring_count)]
    return sum(int.from_bytes(head, "little") for head in heads)
