"""`run` changes nothing for its command but the tracing."""

import os
import pwd
import re
import signal
import socket
from pathlib import Path

import pytest

from harness import (
    IN_VM,
    PROGRAMS,
    ROOT,
    TRACENOTE,
    assert_one_line_error,
    assume,
    fire_plugin_once_attached,
    info,
    private_memory,
    process_state,
    records,
    run,
    texts,
    tracenote,
    wait_until,
)

PUPPET = PROGRAMS / "puppet"
PLUGIN = PROGRAMS / "plugins/plugin.so"


def build_slow_starter(statements):
    """A program that prints a line and runs `statements` while its loader is still relocating."""
    source = f"""
        #include <fcntl.h>
        #include <sys/mman.h>
        #include <tracenote.h>
        #include <unistd.h>
        static void hit(void) {{ TN_EVENT(net, read, "read"); }}
        static void *choose(void) {{ write(1, "\\n", 1); {statements} return hit; }}
        void chosen(void) __attribute__((ifunc("choose")));
        int main(void) {{ chosen(); }}
    """
    run("gcc", "-Wl,-z,now", "-I", ROOT / "include", "-xc", "-", "-o", "slow", input=source)
    return Path("slow").resolve()


def test_output_and_status_are_the_commands(lab):
    result = tracenote("run", "--", PUPPET, input="hit net.2\nnice\nexit 7\n", status=7)
    assert result.stdout.split()[1:] == ["0", str(os.nice(0))]
    assert "- read 1" in result.stderr
    assert list((lab.folder / "runtime").iterdir()) == []


@pytest.mark.heavy
def test_the_command_inherits_nothing_of_ours():
    script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/self/fd"
    assert tracenote("run", "sh", "-c", script).stdout == run("sh", "-c", script).stdout


@pytest.mark.heavy
def test_as_another_user(lab):
    result = tracenote(
        "run", "--user", "nobody", "-o", "t.tn", lab.private_copy(), input="uid\nhit net.2\n"
    )
    assert result.stdout.split()[1] == str(pwd.getpwnam("nobody").pw_uid)
    assert texts("t.tn") == ["read 1"]


@pytest.mark.heavy
def test_a_signal_to_the_tracer_goes_to_the_command(lab):
    tracer = lab.launch("-o", "t.tn", PUPPET)
    tracer.ask("hit net.2")
    tracer.signal(signal.SIGTERM)
    wait_until(lambda: tracer.popen.poll() is not None)
    tracer.finish(128 + signal.SIGTERM)
    assert texts("t.tn") == ["read 1"] and lab.snaps() == []


def test_signals_and_job_control_reach_the_command(lab):
    tracer = lab.launch("-o", "t.tn", PUPPET)
    pid = int(tracer.greeting)
    tracer.tell(f"raise {signal.SIGSTOP:d}")
    wait_until(lambda: process_state(pid) in "tT")
    wait_until(lambda: os.kill(pid, signal.SIGCONT) or process_state(pid) == "S")
    tracer.line()
    tracer.ask(f"raise {signal.SIGUSR1:d}")
    tracer.finish()
    assert texts("t.tn") == [f"{signal.SIGUSR1:d}"]


@pytest.mark.parametrize("ending", ["kill", "detach"])
def test_the_command_outlives_its_recorder(lab, ending):
    tracer = lab.launch("-o", "t.tn", PUPPET)
    pid = lab.keep_pid(int(tracer.greeting))
    getattr(tracer, ending)()
    wait_until(lambda: tracer.ask("enabled") == "0")
    wait_until(lambda: "TracerPid:\t0\n" in open(f"/proc/{pid}/status").read())
    assert tracer.ask(f"each dlopen {PLUGIN};threads 4 4 hit net.2") == "4"
    if ending == "detach":
        tracer.tell("exit 3")
        tracer.finish(3)


def test_no_hit_is_missed_through_wrappers_execs_and_libraries(lab):
    second, plugin = lab.private_copy(), lab.private_copy("plugins/plugin.so")
    first = lab.private_copy(name="first")
    script = [
        f"each dlopen {plugin};plugin 1;dlclose",
        f"on 1 each dlopen {plugin};plugin 2",
        f"exec {second}",
        "hit net.2",
        f"on 1 exec {first}",
        f"each hit db.2;dlopen {plugin};plugin 3",
    ]
    tracer = lab.launch("-o", "t.tn", "env", "A=1", "sh", "-c", f"exec {first}")
    for line in script:
        tracer.ask(line)
    tracer.finish()
    assert [record.get("text") for record in records("t.tn")] == [
        "loaded",
        "work 1",
        "loaded",
        "work 2",
        "read 1",
        "sync 1",
        "loaded",
        "work 3",
    ]


@pytest.mark.heavy
def test_a_look_that_falls_inside_an_exec_is_no_gap(lab):
    tracer = lab.launch("-o", "t.tn", "-X", "maximal=net.read", lab.private_copy())
    for number in range(20 if IN_VM else 300):
        tracer.ask(f"exec {lab.private_copy(name=f'copy{number}')}")
    tracer.finish()
    assert records("t.tn") == []


@pytest.mark.parametrize("cpus", ["one", pytest.param("all", marks=pytest.mark.heavy)])
def test_a_thread_that_blocks_signals_is_held_too(lab, cpus):
    prefix = ["taskset", "-c", min(os.sched_getaffinity(0))] if cpus == "one" else []
    other = lab.private_copy("plugins/plugin.so")
    script = f"each block-signals;dlopen {PLUGIN};plugin 1;on 1 dlopen {other};plugin 2;exit 0"
    run(*prefix, TRACENOTE, "run", "-o", "t.tn", PUPPET, script)
    assert [each.get("text") for each in records("t.tn")] == [
        "loaded",
        "work 1",
        "loaded",
        "work 2",
    ]


def test_a_held_thread_sleeps_and_outlives_the_tracer(lab):
    tracer = lab.launch("-o", "t.tn", PUPPET)
    pid = lab.keep_pid(int(tracer.greeting))
    tracer.pause()
    tracer.tell(f"each block-signals;dlopen {PLUGIN}")
    wait_until(lambda: process_state(pid) == "t")
    tracer.kill()
    assert tracer.line() == "0"
    wait_until(lambda: tracer.ask("plugin 1") == "0")


@pytest.mark.heavy
@pytest.mark.unsanitized
def test_a_hold_that_runs_out_is_a_gap(lab):
    tracer = lab.launch("-o", "t.tn", PUPPET)
    tracer.pause()
    assert tracer.ask(f"each block-signals;dlopen {PLUGIN};plugin 1") == "0"
    tracer.unpause()
    fire_plugin_once_attached(tracer, tracer, 2)
    tracer.finish()
    assert info("t.tn")["gaps"] and texts("t.tn") == ["work 2"]


def test_a_file_that_is_mapped_by_hand_is_held_or_else_a_gap(lab):
    first, second = (lab.private_copy("plugins/bare.so", name) for name in ("a.so", "b.so"))
    [site] = re.findall(rb"(?s)stapsdt\0(.{8}).{16}bare\0", first.read_bytes())
    # The site is the function's first instruction, and its address is its offset.
    offset = int.from_bytes(site, "little")
    script = f"each by-hand {first} {offset} 1;block-signals;by-hand {second} {offset} 2;exit 0"
    tracenote("run", "-o", "t.tn", PUPPET, script)
    found, gaps = texts("t.tn"), info("t.tn")["gaps"]
    assert gaps
    # A command is held at each mmap only for its first 250 ms.
    assume("1" in found)
    assert (found[0], gaps) == ("1", 1)


def test_follow_misses_no_hit_in_any_descendant(lab):
    program, plugin = lab.private_copy(), lab.private_copy("plugins/plugin.so")
    script = f"{program} 'each hit net.2;fork hit db.2;fork dlopen {plugin};exit 0' & wait"
    tracenote("run", "--follow", "-o", "t.tn", "sh", "-c", script)
    found = records("t.tn")
    assert [record.get("text") for record in found] == ["read 1", "sync 2", "loaded"]
    assert len({record["pid"] for record in found}) == 3


@pytest.mark.heavy
@pytest.mark.unsanitized
def test_a_program_that_checks_for_leaks_still_can(lab):
    source = ROOT / "tests/programs/puppet.c"
    run("gcc", "-fsanitize=address", "-D_GNU_SOURCE", "-I", ROOT / "include", source, "-o", "asan")
    other = lab.private_copy("plugins/plugin.so")
    script = f"each hit net.2;dlopen {PLUGIN};on 1 dlopen {other};plugin 1;exit 0"
    tracenote("run", "-o", "t.tn", "./asan", script)
    assert [each.get("text") for each in records("t.tn")] == [
        "read 1",
        "loaded",
        "loaded",
        "work 1",
    ]


@pytest.mark.heavy
def test_a_command_that_cannot_run(lab):
    assert_one_line_error(tracenote("run", "./absent", status=127), "./absent")
    (lab.folder / "plain").write_text("")
    assert_one_line_error(tracenote("run", "./plain", status=126), "./plain")
    assert_one_line_error(tracenote("run", "--user", "nosuchuser", PUPPET, status=1), "nosuchuser")


@pytest.mark.heavy
@pytest.mark.parametrize("wrapper", [[], ["env"]])
def test_a_command_whose_loader_fails_has_missed_nothing(lab, wrapper):
    program = lab.private_copy()
    program.write_bytes(program.read_bytes().replace(b"libc.so.6\0", b"libX.so.6\0"))
    result = tracenote("run", "-o", "t.tn", *wrapper, program, status=127)
    assert "libX.so.6" in result.stderr and info("t.tn")["gaps"] == 0
    assert wrapper or "no tracepoints" not in result.stderr


@pytest.mark.heavy
def test_a_snap_is_completed_though_the_command_is_refused(lab):
    tracer = lab.launch("-X", "print=net.raed", build_slow_starter("read(0, &(char){0}, 1);"))
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(f"runtime/{tracer.name}/control")
        [process] = tracer.status()["processes"]
        tracer.pause()
        client.send(b"\x08\0\0\0\x01\x03" + bytes(6))
        tracer.tell("")
        wait_until(lambda: process_state(process["pid"]) == "t")
        tracer.unpause()
        assert "did you mean read?" in tracer.finish(2)[1]
        [snap] = lab.snaps()
        assert bytes(snap) in client.recv(4096) and info(snap)["complete"]


@pytest.fixture
def yama():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if not IN_VM or not scope.exists():
        pytest.skip("it needs Yama, and changes that for the whole machine")
    before = scope.read_text()
    scope.write_text("1")
    yield
    scope.write_text(before)


@pytest.mark.heavy
def test_a_command_is_served_where_only_its_ancestors_may_look_into_it(lab, yama):
    tracer = lab.launch(PROGRAMS / "app", prefix=["setpriv", "--bounding-set=-sys_ptrace"])
    assert tracer.ask("set count=net") == "0"


@pytest.mark.heavy
def test_a_command_with_no_probes_is_said_to_have_none():
    assert "had no tracepoints" in tracenote("run", "sh", "-c", "exit 3", status=3).stderr


@pytest.mark.heavy
def test_a_wrong_name_stops_the_command_before_it_runs_and_spoils_no_file(lab):
    (lab.folder / "old.tn").write_text("precious")
    for output in ("old.tn", "new.tn"):
        result = tracenote("run", "-o", output, "-X", "print=net.raed", PUPPET, status=2)
        assert result.stdout == "" and "did you mean read?" in result.stderr
    assert (lab.folder / "old.tn").read_text() == "precious"
    assert not (lab.folder / "new.tn").exists()


@pytest.mark.heavy
@pytest.mark.parametrize("disabled", ["", pytest.param("mapping-notices", marks=pytest.mark.heavy)])
def test_a_load_that_is_held_is_never_taken_for_a_gap(lab, monkeypatch, disabled):
    """Enough loads in a row that the tracer's periodic look falls in the middle of one."""
    monkeypatch.setenv("TRACENOTE_DISABLE", disabled)
    count = 10 if IN_VM else 150
    plugins = [lab.private_copy("plugins/plugin.so", f"{i}.so") for i in range(count)]
    script = "each " + ";".join(f"dlopen {plugin}" for plugin in plugins)
    tracenote("run", "-o", "t.tn", "-X", "maximal=plugin", PUPPET, script)
    assert [record.get("text") for record in records("t.tn")] == ["loaded"] * count


@pytest.mark.heavy
@pytest.mark.unsanitized
def test_a_loader_that_maps_files_for_ever_does_not_grow_the_tracer(lab):
    """Each line maps fewer than the kernel's ring holds, and `set` has them taken from it."""
    program = build_slow_starter(
        """
        int files[] = { open("/bin/sh", O_RDONLY), open("/bin/cat", O_RDONLY) };
        for (char line; read(0, &line, 1) > 0; write(1, &line, 1))
            for (int i = 0; i < 1000; i++)
                munmap(mmap(0, 1, PROT_EXEC, MAP_PRIVATE | MAP_DENYWRITE, files[i % 2], 0), 1);
        """
    )
    tracer = lab.launch("-o", "t.tn", program)
    sizes = []
    for _ in range(40):
        tracer.ask("")
        tracer.set("what")
        sizes.append(private_memory(tracer.pid))
    assert sizes[-1] - sizes[9] < 256
    tracer.finish()
    assert texts("t.tn") == ["read"]
