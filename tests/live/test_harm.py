"""Programs that a probe could kill, or keep a debugger from."""

import os
import re
import time
from pathlib import Path

import pytest

from harness import (
    PROGRAMS,
    ROOT,
    Process,
    assert_one_line_error,
    records,
    run,
    texts,
    tracenote,
    wait_until,
)

PLUGIN = PROGRAMS / "plugins/plugin.so"
CALLS = {
    "prctl": "prctl(PR_SET_SYSCALL_USER_DISPATCH, 1, 0, 0, selector)",
    "syscall": "syscall(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, 1, 0, 0, selector)",
    "computed": "prctl(({ static volatile int option = 59; option; }), 1, 0, 0, selector)",
    "wrapper": "wrapper(PR_SET_SYSCALL_USER_DISPATCH, 1, 0, 0, selector)",
    "unrelated": 'prctl(PR_SET_NAME, "name") + (putc(59, stderr) < 0)',
}
HEADERS = "#include <stdio.h>\n#include <sys/prctl.h>\n#include <sys/syscall.h>\n#include <unistd.h>\n"
WRAPPER = """__attribute__((noipa)) int wrapper(int option, long a, long b, long c, volatile char *d)
    { return prctl(option, a, b, c, d); }\n"""
# Each line makes 100 hits with system calls blocked.
PROGRAM = r"""
    #include <dlfcn.h>
    #include <string.h>
    #include <tracenote.h>
    #ifndef WORK
    #define WORK NULL
    #endif
    static volatile char selector;
    int enable(volatile char *selector);
    int main(void)
    {
        for (char line[99]; puts("ready"), fflush(stdout), fgets(line, sizeof(line), stdin);) {
            if (*line == 'e' && ENABLE(&selector))
                return 2;
            int (*work)(int) = WORK;
            selector = SYSCALL_DISPATCH_FILTER_BLOCK;
            for (int i = 0; i < 100; i++) {
                TN_EVENT(app, step, "%d", i);
                if (work && !work(i))
                    return 3;
            }
            selector = SYSCALL_DISPATCH_FILTER_ALLOW;
        }
    }""".replace("    #", "#")
FROM_LIBRARY = '((int (*)(volatile char *))dlsym(dlopen("./enable.so", RTLD_NOW), "enable"))'


@pytest.fixture
def long_nop():
    if "from the 10-byte nop" not in tracenote("doctor").stdout:
        pytest.skip("this kernel makes no system call from a probe")


def build(call, *flags, compiler="gcc", in_library=False):
    enable = HEADERS + WRAPPER + f"int enable(volatile char *selector) {{ return {CALLS[call]}; }}\n"
    if in_library:
        run("gcc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", "enable.so", input=enable)
    name = f"-DENABLE={FROM_LIBRARY if in_library else 'enable'}"
    source = (HEADERS if in_library else enable) + PROGRAM
    run(compiler, "-O2", *flags, name, "-I", ROOT / "include", "-xc", "-", "-o", "app", input=source)
    return Path("app").resolve()


def has_patched_long_nop(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    return "uprobes-trampoline" in maps


@pytest.mark.heavy
@pytest.mark.kernel_way
@pytest.mark.usefixtures("long_nop")
class TestSyscallUserDispatch:
    @pytest.mark.parametrize("call", ["prctl", "syscall"])
    @pytest.mark.parametrize(
        "how", ["gcc -O0", "gcc -fno-plt", "gcc -static", "gcc -static-pie", "clang -Oz", "clang -fuse-ld=mold"]
    )
    def test_it_is_turned_on_after_the_attach(self, lab, call, how):
        compiler, flag = how.split()
        program = lab.start(build(call, flag, compiler=compiler))
        tracer = lab.attach(program, "-X", "count=app")
        assert [program.ask(line) for line in ("hits", "enable")] == ["ready"] * 2
        assert tracer.counts() == {"app.step": 200}

    @pytest.mark.parametrize(
        "call, flags",
        [("wrapper", "-O0"), ("prctl", "-mcmodel=large"), ("prctl", "-fsanitize=address -static-libasan")]
    )
    def test_the_call_is_indirect(self, lab, call, flags):
        program = lab.start(build(call, *flags.split()))
        tracer = lab.attach(program, "-X", "count=app")
        assert program.ask("enable") == "ready" and tracer.counts() == {"app.step": 100}

    def test_an_untraced_process_shares_a_library_that_has_no_pid_filter(self, lab):
        plugin = lab.private_copy(PLUGIN)
        work = f'-DWORK=((int (*)(int))dlsym(dlopen("{plugin}", RTLD_NOW), "plugin_work"))'
        bystander = lab.start(build("prctl", work))
        tracer = lab.launch("--follow", "-X", "count=plugin", lab.private_copy())
        tracer.ask(f"dlopen {plugin}")
        assert bystander.ask("enable") == "ready"

    def test_it_is_on_already_whatever_turned_it_on(self, lab):
        program = lab.start(build("computed"))
        program.ask("enable")
        tracer = lab.attach(program, "-X", "count=app")
        assert program.ask("hits") == "ready" and tracer.counts() == {"app.step": 100}

    def test_a_library_turns_it_on_after_the_nop_was_patched(self):
        program, lines = build("prctl", in_library=True), "hits\nenable\nhits\n"
        tracenote("run", "-o", "t.tn", program, input=lines)
        assert [each.get("text") for each in records("t.tn")] == [str(i) for i in range(100)] * 3
        script = "usdt:app:step { @ = count(); }"
        assert "@: 300" in tracenote("query", "-c", program, "-e", script, input=lines).stdout

    def test_a_command_is_held_while_the_nop_is_slow_to_be_restored(self, lab):
        """A second tracer that is stopped keeps it patched, as a close that waits in the kernel would."""
        tracer = lab.launch("-X", "count=app", build("prctl", in_library=True))
        [process] = tracer.status()["processes"]
        other = lab.attach(process["pid"], "-X", "count=app")
        tracer.ask("hits")
        other.pause()
        tracer.tell("enable")
        wait_until(lambda: "enable.so" in Path(f"/proc/{process['pid']}/maps").read_text())
        time.sleep(1)  # the planted delay
        other.kill()
        assert tracer.line() == "ready" and tracer.counts() == {"app.step": 200}

    def test_other_processes_keep_the_long_nop(self, lab):
        program = lab.start(build("unrelated"))
        lab.attach(program, "-X", "count=app")
        program.ask("enable")
        assert has_patched_long_nop(program.pid)

    def test_what_cannot_be_seen_is_explained_and_the_flag_avoids_it(self):
        program = build("computed")
        assert "--no-long-nop" in tracenote("run", program, input="enable\n", status=128 + 31).stderr
        tracenote("run", "--no-long-nop", "-o", "t.tn", program, input="enable\n")
        assert len(texts("t.tn")) == 100
        script = "usdt:app:step { @ = count(); }"
        result = tracenote("query", "--no-long-nop", "-c", program, "-e", script, input="enable\n")
        assert "@: 100" in result.stdout


# The tail call leaves no return instruction to probe, so the kernel's return probe is needed.
STRICT_PROGRAM = """#include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    __attribute__((noipa)) int inner(int n) { return n * 2; }
    __attribute__((noipa)) int outer(int n) { return inner(n + 1); }
    int main(void)
    {
        struct sock_filter code[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 335, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code }) ||
            outer(1) + outer(2) != 10;
    }"""


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the system call is x86-64's")
def test_a_return_probe_is_safe_under_seccomp_or_else_refused(monkeypatch):
    run("gcc", "-O2", "-xc", "-", "-o", "strict", input=STRICT_PROGRAM)
    query = ["query", "-q", "-c", "./strict", "-e", "uretprobe:outer { @ = sum(retval); }"]
    assert "@: 10" in tracenote(*query).stdout
    monkeypatch.setenv("TRACENOTE_DISABLE", "return-probe")
    assert_one_line_error(tracenote(*query, status=1), "outer", "seccomp")


def ptracer_of(pid):
    return int(re.search(r"TracerPid:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def launch_until_released(lab, *flags):
    tracer = lab.launch(*flags, "-o", "t.tn", lab.private_copy(name="first"))
    pid = lab.keep_pid(int(tracer.greeting))
    wait_until(lambda: not ptracer_of(pid))
    return tracer, pid


def test_a_released_command_is_still_held_at_a_load_a_fork_and_an_exec(lab):
    tracer, pid = launch_until_released(lab, "--follow")
    one, other = (lab.private_copy(PLUGIN, name) for name in ("one.so", "other.so"))
    for line in (f"dlopen {one}", f"fork dlopen {other}", f"exec {lab.private_copy()}", "hit net.2"):
        tracer.ask(line)
        wait_until(lambda: not ptracer_of(pid))
    tracer.finish()
    assert [each.get("text") for each in records("t.tn")] == ["loaded", "loaded", "read 1"]


@pytest.mark.heavy
def test_gdb_attaches_to_a_command(lab):
    tracer, pid = launch_until_released(lab)
    tracer.ask("hit net.2")
    assert "in main" in run("gdb", "-nx", "-batch", "-p", pid, "-ex", "bt").stdout.replace("  main", "in main")
    tracer.ask(f"dlopen {PLUGIN}")
    tracer.finish()
    assert [each.get("text") for each in records("t.tn")] == ["read 1", "loaded"]


@pytest.mark.heavy
def test_a_load_under_strace_is_recorded_or_else_a_gap(lab):
    tracer, pid = launch_until_released(lab)
    strace = lab.keep(Process("strace", "-qq", "-o", "calls", "-p", pid))
    wait_until(lambda: ptracer_of(pid) == strace.pid)
    began = time.time_ns()
    tracer.ask(f"each hit net.2;dlopen {PLUGIN}")
    ended = time.time_ns()
    tracer.finish()
    strace.finish()
    assert "plugin.so" in Path("calls").read_text() and texts("t.tn")[0] == "read 1"
    gaps = [(int(each["time_ns"]), each["gap_ns"]) for each in records("t.tn") if each["type"] == "lost"]
    assert "loaded" in texts("t.tn") or any(end - length < ended and end > began for end, length in gaps)


@pytest.mark.heavy
@pytest.mark.unsanitized
def test_ptrace_stays_while_the_command_is_slow_to_start():
    source = """#include <unistd.h>
        int execvp(const char *file, char *const *words) { usleep(600000); return execv(file, words); }"""
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", "slow.so", input=source)
    environment = {**os.environ, "LD_PRELOAD": "./slow.so"}
    tracenote("run", "-o", "t.tn", PROGRAMS / "puppet", "hit net.2", env=environment)
    assert [each.get("text") for each in records("t.tn")] == ["read 1"]
