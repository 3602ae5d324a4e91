"""SIGKILL at seeded moments, of the tracer and of its target. Each moment has processes of its own."""

import json
import os
import random
import re
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import (
    IN_VM,
    PROGRAMS,
    TRACENOTE,
    Lab,
    Process,
    Tracer,
    assert_accounted_for,
    assert_ticks_are_whole,
    assume,
    info,
    json_lines,
    process_state,
    records,
    run,
    tracenote,
    wait_until,
)

PHASES = ["attaching", "recording", "set", "snap"]
# Closing a link is mostly waiting, so moments run side by side.
AT_ONCE = 6
FALLBACKS = {"TRACENOTE_DISABLE": "multi-link,long-nop"}
OPTIONS = "maximal=load.tick,buffers=64k"


class Moment:
    """A tracer and its target, brought to a seeded point of one phase."""

    def __init__(self, parent, phase, number):
        self.lab = Lab(parent / f"{phase}{number}")
        self.lab.folder.mkdir()
        self.phase, self.chance = phase, random.Random(f"{phase}{number}")
        self.output = self.lab.folder / "t.tn"
        self.client = None

    def start_tracer(self, verb, *arguments):
        self.tracer = self.lab.tracer(
            verb,
            *("-o", self.output, "-X", OPTIONS, "--history-max", "256k", "--ring-size", "256k"),
            *arguments,
            name=self.lab.folder.name,
            cwd=self.lab.folder,
            env={**os.environ, **self.chance.choice([{}, {}, {}, FALLBACKS])},
        )

    def start_client(self, *arguments):
        command = [TRACENOTE, *arguments, "--name", self.tracer.name]
        self.client = self.lab.keep(Process(*command, stderr=subprocess.PIPE))

    def wait_up_to(self, seconds):
        """This sleep is the moment itself; nothing is being waited for."""
        time.sleep(self.chance.random() ** 2 * seconds)

    def reach(self):
        self.target = self.lab.start("witness")
        self.target.ask("steady")
        self.start_tracer("attach", "-p", self.target.pid)
        if self.phase == "attaching":
            return self.wait_up_to(0.4)
        self.tracer.wait_for_message("attached:")
        wait_until(lambda: self.tracer.status()["threads"])
        if self.phase == "set":
            self.start_client("set", "maximal=net,count=db")
        if self.phase == "snap":
            self.start_client("snap")
        self.wait_up_to({"recording": 0.4, "set": 0.1, "snap": 0.02}[self.phase])

    def finish_client(self):
        """One that was not served must say so."""
        if not self.client:
            return
        errors = self.client.finish(None)[1]
        assert (self.client.popen.returncode, "; " in errors) in {(0, False), (1, True)}, errors

    def check_snaps(self):
        assert {*self.lab.folder.iterdir()} - {self.output} == {*self.lab.snaps()}
        for snap in self.lab.snaps():
            assert_accounted_for(info(snap))
            assert_ticks_are_whole(records(snap))


def at_each_moment(lab, phase, count, act):
    def one(number):
        moment = Moment(lab.folder, phase, number)
        try:
            return act(moment)
        finally:
            moment.lab.close()

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(one, range(max(count // 10, 1) if IN_VM else count)))


def bpf_objects_of(pid):
    """The tracer is stopped first, so that it makes no more before it is killed."""
    held = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            found = re.findall(r"^(prog|map|link)_id:\s+(\d+)", path.read_text(), re.M)
        except FileNotFoundError:
            continue
        held |= {(kind, int(number)) for kind, number in found}
    return held


def bpf_objects_alive():
    return {
        (kind, each["id"])
        for kind in ("prog", "map", "link")
        for each in json.loads(run("/usr/sbin/bpftool", "-j", kind, "list", status=None).stdout)
        if "id" in each
    }


def kill_tracer(moment):
    moment.tracer.pause()
    held = bpf_objects_of(moment.tracer.pid)
    moment.tracer.kill()
    return held


def check_target_runs_on(target):
    wait_until(lambda: target.ask("enabled") == "0")
    ticks = target.ask("ticks")
    wait_until(lambda: target.ask("ticks") != ticks)
    assert target.ask("disturbances") == "0"


def check_what_was_written(moment):
    moment.check_snaps()
    if moment.output.exists():
        result = tracenote("format", "--json", moment.output, status=1)
        assert re.search("cut short|is empty", result.stderr), result.stderr
        assert_ticks_are_whole(json_lines(result.stdout))
    recovered = moment.lab.folder / "recovered.tn"
    result = moment.tracer.command("recover", "-o", recovered, status=None)
    if result.returncode:
        assert moment.phase == "attaching" and "no recorder is named" in result.stderr
        return
    found = records(recovered)
    assert found or moment.phase == "attaching"
    assert_ticks_are_whole(found)
    assert not info(recovered)["complete"]


@pytest.mark.parametrize("phase", PHASES)
def test_the_tracer_is_killed(lab, phase):
    def act(moment):
        moment.reach()
        held = kill_tracer(moment)
        moment.finish_client()
        check_target_runs_on(moment.target)
        check_what_was_written(moment)
        return held

    held = set().union(*at_each_moment(lab, phase, 50, act))
    assume(IN_VM or {kind for kind, _ in held} == {"prog", "map", "link"})
    wait_until(lambda: not held & bpf_objects_alive())
    tracenote("status")
    assert list((lab.folder / "runtime").glob("*/*")) == []


def test_the_tracer_of_run_is_killed_while_it_holds_the_command(lab):
    """The command has either not begun, or runs on: it is never left stopped or traced."""

    def act(moment):
        moment.start_tracer("run", PROGRAMS / "witness")
        moment.wait_up_to(0.5)
        moment.tracer.kill()
        greeting = moment.tracer.popen.stdout.readline()
        if greeting:
            pid = moment.lab.keep_pid(int(greeting))
            wait_until(lambda: "TracerPid:\t0\n" in Path(f"/proc/{pid}/status").read_text())
            for _ in range(3):
                plugin = PROGRAMS / "plugins/plugin.so"
                assert moment.tracer.ask(f"each dlopen {plugin};dlclose") == "0"
            moment.tracer.ask("steady")
            check_target_runs_on(moment.tracer)
            assert process_state(pid) in "RS"
        check_what_was_written(moment)

    at_each_moment(lab, "attaching", 20, act)


def test_a_query_is_killed(lab):
    def act(moment):
        target = moment.lab.start("witness")
        target.ask("steady")
        script = 'usdt:load:tick { @[arg1 % 4] = count(); } uretprobe:libc:usleep { printf("."); }'
        command = [TRACENOTE, "query", "-p", target.pid, "-e", script]
        moment.tracer = moment.lab.keep(Tracer(None, *command))
        moment.wait_up_to(0.8)
        held = kill_tracer(moment)
        check_target_runs_on(target)
        return held

    held = set().union(*at_each_moment(lab, "query", 20, act))
    assume(IN_VM or held)
    wait_until(lambda: not held & bpf_objects_alive())


@pytest.mark.parametrize("phase", PHASES)
def test_the_target_is_killed(lab, phase):
    def act(moment):
        moment.reach()
        moment.target.signal(signal.SIGKILL)
        errors = moment.tracer.finish(None)[1]
        moment.finish_client()
        moment.check_snaps()
        if moment.tracer.popen.returncode:
            assert phase == "attaching" and not moment.output.exists()
            assert moment.tracer.popen.returncode == 1 and "has exited" in errors, errors
            return
        summary = info(moment.output)
        assert summary["complete"]
        assert_accounted_for(summary)
        assert_ticks_are_whole(records(moment.output))
        deaths = [snap for snap in moment.lab.snaps() if "SIGKILL" in info(snap)["snap_reason"]]
        # A `set` that comes after the death adds counts of 0.
        assert [+Counter(info(snap)["counts"]) for snap in deaths] == [+Counter(summary["counts"])]

    at_each_moment(lab, phase, 12, act)
    assert list((lab.folder / "runtime").iterdir()) == []
