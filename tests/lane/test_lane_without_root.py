"""What a user with no privileges can do, and what they are told of the rest."""

import os
import select
import shutil
import signal
from pathlib import Path

import pytest

from harness import (
    BUILD,
    IN_VM,
    PLAIN_PROGRAMS,
    ROOT,
    TIMEOUT,
    TRACENOTE,
    Process,
    assert_one_line_error,
    info,
    records,
    run,
    texts,
    wait_until,
)
from lanes import NO_CAPABILITIES, PLUGIN, without_bpf

pytestmark = without_bpf
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")


@pytest.mark.heavy
def test_what_needs_the_kernel_is_refused_by_name(bench):
    program = bench.start()
    options = "trigger=tpnid{net.read,snap}", "methods=hit", "callers", "waits"
    needs = {option: option.partition("=")[0] for option in options}
    for option, name in needs.items():
        assert_one_line_error(bench.refusal("attach", "-p", program.pid, "-X", option), name, "BPF", "root")
        assert_one_line_error(bench.refusal("run", "-X", option, bench.path), name, "BPF", "root")
    assert_one_line_error(bench.refusal("attach", "--exe", bench.path), "no permission")
    tracer = bench.attach(program, "maximal={net.read,mixed}")
    assert "mixed.step__exit" in tracer.warnings[0] and "-DTN_FAST" in tracer.warnings[0]
    for option, name in (needs | {"suspendcount=2": "suspendcount"}).items():
        assert_one_line_error(tracer.set(option, status=1), name, "BPF")
    assert tracer.status()["ways"]["mixed.step__exit"] == "none" and "mixed.step__exit" not in tracer.counts()
    assert_one_line_error(bench.refusal("attach", "-p", program.pid, "--name", "other"), "another recorder")


@pytest.mark.heavy
def test_a_misspelt_name_is_refused_though_the_command_is_slow_to_start(bench):
    source = "#include <unistd.h>\n__attribute__((constructor)) void linger(void) { usleep(400000); }"
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", "slow.so", input=source)
    command = [*NO_CAPABILITIES, TRACENOTE, "run", "-X", "print=net.raed", bench.path]
    environment = {**os.environ, "LD_PRELOAD": "./slow.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}
    wrong = run(*command, env=environment, status=2)
    assert not wrong.stdout and "did you mean read" in wrong.stderr


@pytest.mark.heavy
def test_a_program_without_a_usable_lane_is_refused(bench, lab):
    plain = lab.start(*NO_CAPABILITIES, PLAIN_PROGRAMS / "puppet")
    assert_one_line_error(bench.refusal("attach", "-p", plain.pid), "no permission", "-DTN_FAST")
    assert_one_line_error(bench.refusal("run", PLAIN_PROGRAMS / "puppet"), "no permission", "-DTN_FAST")
    assert "nothing was recorded" in bench.refusal("run", "true").stderr
    assert "cannot run absent" in run(*NO_CAPABILITIES, TRACENOTE, "run", "absent", status=127).stderr
    for command, cause in (("close-all", "descriptor"), ("strict", "strict")):
        program = bench.start()
        program.ask(command)
        assert_one_line_error(bench.refusal("attach", "-p", program.pid), cause, "root")
        program.ask("hit net.2")


@pytest.mark.heavy
def test_attach_marks_a_gap_for_a_load_and_for_a_fork(bench, lab):
    program = bench.start()
    tracer = bench.attach(program, "maximal={plugin,load.tick}", "--follow")
    program.ask(f"dlopen {lab.private_copy(PLUGIN)}")
    wait_until(lambda: program.ask("plugin 0") == "1")
    program.ask("plugin 5")
    wait_until(lambda: tracer.status()["gaps"] == 1)
    child = lab.keep_pid(int(program.ask("spawn tick -1")))
    wait_until(lambda: tracer.counts()["load.tick"])
    os.kill(child, signal.SIGTERM)
    found = records(tracer.snap())
    causes = {each["cause"] for each in found if each["type"] == "lost"}
    assert causes == {"a file with probes was mapped", "a process forked"}
    assert "work 5" in [each.get("text") for each in found]


@pytest.mark.heavy
def test_a_crash_of_a_process_that_was_attached_is_snapped(bench, lab):
    program = bench.start()
    tracer = bench.attach(program, "maximal=net.read")
    program.tell("each hit net.2;raise 11")
    tracer.finish()
    [snap] = lab.snaps()
    assert texts(snap) == ["read 1"] and "SIGSEGV" in info(snap)["snap_reason"]


@pytest.mark.heavy
@pytest.mark.unsanitized
def test_another_user_gets_a_runtime_folder_of_their_own(bench, lab, monkeypatch):
    monkeypatch.delenv("TRACENOTE_RUNTIME_DIR")
    for folder in ("own", "tmp"):
        os.mkdir(folder)
        shutil.chown(folder, "nobody")
    command = lab.private_copy(TRACENOTE)
    # The folder in /tmp is this test's own, in a mount namespace.
    script = f"mount --bind {lab.folder} /tmp && chmod 1777 /tmp && cd /tmp && exec \"$@\""
    jail = ["unshare", "--mount", "sh", "-c", script, "sh"]
    jail += ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    for setting, folder in (("XDG_RUNTIME_DIR=/tmp/own", "own/tracenote"), ("XDG_RUNTIME_DIR=", "tracenote-65534")):
        words = ["env", setting, f"./{command.name}", "run", "-X", "print=net", "./lanes", "hit net.2"]
        assert "read 1" in run(*jail, *words).stderr and Path(folder).stat().st_mode & 0o777 == 0o700
    shutil.rmtree("own/tracenote")
    Path("own/tracenote").touch()
    words = ["env", "XDG_RUNTIME_DIR=/tmp/own", f"./{command.name}", "status"]
    assert_one_line_error(run(*jail, *words, status=1), "Not a directory")


@pytest.mark.skipif(not IN_VM, reason="it would change the host")
def test_under_yama_run_works_and_attach_needs_consent(bench):
    YAMA.write_text("1")
    try:
        tracer = bench.launch("none", bench.path)
        tracer.set("maximal=net.read")
        tracer.ask("hit net.2")
        assert texts(tracer.snap()) == ["read 1"]
        own = bench.start("env", "TRACENOTE_OPTIONS=maximal=net")
        own.ask("hit net.2")
        assert texts(run(*NO_CAPABILITIES, TRACENOTE, "snap", "-p", own.pid).stdout.strip()) == ["read 1"]
        program = bench.start()
        assert_one_line_error(bench.refusal("attach", "-p", program.pid), "Yama", "PR_SET_PTRACER")
        program.ask("consent")
        attached = bench.attach(program, "count=net.read")
        program.ask("hit net.2")
        assert attached.counts() == {"net.read": 1}
    finally:
        YAMA.write_text("0")


@pytest.mark.heavy
def test_the_demo_uses_the_lane(bench):
    result = run(*NO_CAPABILITIES, "env", f"BUILD={BUILD}", ROOT / "scripts/demo")
    assert all(words in result.stdout for words in ("(lane)", "shop.payment", "sudo make demo"))
    assert "warning" not in result.stderr


@pytest.mark.heavy
def test_a_filter_is_not_risked_where_reading_the_time_may_be_a_system_call(bench):
    program = bench.start()
    program.ask("sandbox")
    result = run(*NO_CAPABILITIES, "env", "TRACENOTE_DISABLE=counter", TRACENOTE, "attach", "-p", program.pid, status=1)
    assert_one_line_error(result, "seccomp", "root")


@pytest.mark.heavy
@pytest.mark.parametrize("flags", [["--follow"], []], ids=["follow", "alone"])
def test_run_records_brief_programs_whose_environment_was_cleared(bench, flags):
    """The first is an orphan in a session of its own, and the last is the command itself."""
    cleared = f"env -i {bench.path}"
    script = f"setsid -f {cleared} 'hit net.2' | cat; {cleared} 'fork hit net.5'; exec {cleared} 'hit net.3'"
    words = ["-X", "maximal=net", "-o", "t.tn", *flags, "sh", "-c", script]
    result = run(*NO_CAPABILITIES, TRACENOTE, "run", *words, status=None)
    assert "warning" not in result.stderr
    assert texts("t.tn") == ["read 1", "write 1"] * bool(flags) + ["timeout 1"]


@pytest.mark.heavy
def test_run_warns_if_such_a_program_would_not_find_it(bench):
    result = run("prlimit", "--locks=100", *NO_CAPABILITIES, TRACENOTE, "run", "--follow", bench.path, "hit net.2")
    assert "environment is cleared will be missed" in result.stderr and "ulimit -Hx" in result.stderr


@pytest.mark.heavy
@pytest.mark.parametrize("mode, owner, bytes_sent", [(0o1600, 0, 16), (0o600, 0, 0), (0o1600, 65534, 0)])
def test_the_limit_leads_only_to_a_tracer_of_the_same_user(bench, lab, mode, owner, bytes_sent):
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as pipe:
        os.fchmod(reader, mode)
        os.fchown(reader, owner, -1)
        limit = 1 << 62 | os.getpid() << 40 | writer << 20 | os.fstat(reader).st_ino % (1 << 20)
        program = lab.keep(Process("prlimit", f"--locks={limit}:", bench.path))
        select.select([pipe, program.popen.stdout], [], [], TIMEOUT)
        os.close(writer)
        program.line()
        assert len(pipe.read()) == bytes_sent


@pytest.mark.heavy
def test_run_polls_for_a_child_that_has_neither_the_variable_nor_the_limit(bench):
    script = f"prlimit --locks=unlimited env -i {bench.path}; true"
    tracer = bench.launch("count=load.tick", "--follow", "sh", "-c", script)
    wait_until(lambda: tracer.ask("tick 1") and tracer.counts().get("load.tick"))
    wait_until(lambda: tracer.status()["gaps"])


@pytest.mark.heavy
def test_a_program_with_few_descriptors_has_a_lane(bench):
    program = bench.start("prlimit", "--nofile=50")
    tracer = bench.attach(program, "count=net.read")
    program.ask("hit net.2")
    assert tracer.counts() == {"net.read": 1}
