"""What a recorder costs on a service whose processes and libraries come and go."""

import os
import time
from collections.abc import Iterator
from functools import partial

from figures import Table, ratios, take_turns
from harness import TRACENOTE, Lab, Process, private_memory, wait_until

WARM_UP_ROUNDS = 50
SOAK_ROUNDS = 250
FORKS = 300
FORK_ROUNDS = 7


def soak(lab: Lab) -> Iterator[Table]:
    tracer = lab.launch("--follow", "-X", "maximal=all", *lab.private_app())

    def churn(rounds: int) -> tuple[float, float]:
        """Gives the recorder's own memory in MiB, and its descriptors, once it is idle again."""
        for number in range(rounds):
            plugin = lab.private_copy("plugins/plugin.so")
            assert tracer.ask(f"ask-child each dlopen {plugin};plugin 1;work 500") == "0"
            plugin.unlink()
            tracer.set(f"count=absent{number % 50},print=net.read,none=net.read")
        wait_until(lambda: len(tracer.status()["processes"]) == 1)
        tracer.snap("-o", "snap.tn")
        return private_memory(tracer.pid) / 1024, len(os.listdir(f"/proc/{tracer.pid}/fd"))

    before, after = churn(WARM_UP_ROUNDS), churn(SOAK_ROUNDS)
    assert tracer.counts()["worker.tp0"] == WARM_UP_ROUNDS + SOAK_ROUNDS
    table = Table("A recorder under churn")
    for index, (what, unit) in enumerate((("memory", " MiB"), ("descriptors", ""))):
        table.add(f"{what} after {WARM_UP_ROUNDS} workers", [before[index]], unit)
        table.add(f"{what} after {SOAK_ROUNDS:,} more", [after[index]], unit)
        table.add(f"{what}, after ÷ before", [after[index] / before[index]], "×", ("at most", 1.1))
    yield table


def time_forks(program: Process) -> float:
    start = time.monotonic()
    program.ask("each " + ";".join(["fork tid"] * FORKS))
    return 1e6 * (time.monotonic() - start) / FORKS


def fork_cost(lab: Lab) -> Iterator[Table]:
    command = [TRACENOTE, "run", "--follow", "-X", "maximal=net", lab.private_copy()]
    programs = {"untraced": lab.start(), "under `run --follow`": lab.start(*command)}
    times = take_turns(FORK_ROUNDS, {name: partial(time_forks, each) for name, each in programs.items()})
    table = Table("A fork, an exit and a wait")
    for name, samples in times.items():
        table.add(name, samples, " µs")
    table.add("traced ÷ untraced", ratios(*reversed(times.values())), "×")
    yield table
