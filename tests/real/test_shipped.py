"""Functions, arguments and stacks in programs that other tools have built, stripped or rewritten."""

import os
import re
import shutil
import socket
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Process, records, run, texts, tracenote
from shipped import NESTED, NESTED_STACK, address_of, build, count, count_records, is_in_order, names_in, query, record
from shipped import recorded_stack


@pytest.fixture(scope="module")
def conda():
    """The folder of conda-forge's rustc, and of a Python that writes perf maps."""
    return Path(run(ROOT / "scripts/conda-prefix", "rust", "python=3.12", timeout=900).stdout.strip()) / "bin"


def test_debians_libc_with_its_debug_package():
    result = query("uprobe:libc:fopen64 { print(str(args.filename)); print(ustack); }", "sed -n 1p /etc/hostname")
    assert "/etc/hostname" in result.lines and is_in_order(["__libc_start_call_main"], names_in(result.stdout))
    found, _ = record("methods=libc/getenv()", "sed", "-n", "1p", "/etc/hostname")
    assert 'getenv(name="POSIXLY_CORRECT")' in [each["text"] for each in found]
    assert count("uprobe:libc:_int_malloc /args.bytes > 0 && args.av->top/", "sed -n 1p /etc/hostname")[0] > 0


GO = """package main
type item struct { id int; name string }
//go:noinline
func add(a, b int, it *item, s string) int { return a + b + it.id + len(s) }
//go:noinline
func deep(n int) int { var pad [200]int; if n == 0 { return 0 }; pad[n%200] = n; return deep(n-1) + pad[7] }
func main() { add(41, 7, &item{5, "five"}, "text"); done := make(chan int); go func() { done <- deep(999) }(); <-done }
"""


@pytest.mark.parametrize("flags", [[], ["-gcflags=all=-N -l"], ["-ldflags=-s -w"]])
def test_go(flags, tmp_path_factory):
    Path("prog.go").write_text(GO)
    cache = tmp_path_factory.getbasetemp() / "go"
    run("/usr/lib/go-1.19/bin/go", "build", *flags, "-o", "prog", "prog.go", env={"GOCACHE": cache, "GOPATH": cache})
    result = query("uprobe:main.add { print((arg0, arg1, str(arg3, arg4))); print(ustack(2)); }")
    assert result.lines[0] == "(41, 7, text)" and names_in(result.stdout) == ["main.add", "main.main"]
    assert count("uprobe:main.deep")[0] == 1000, "a call that grows the stack starts twice"
    if "-ldflags=-s -w" not in flags:
        assert query("uprobe:main.add { print((args.b, args.it->id, str(args.s.str, args.s.len))); }").lines == [
            "(7, 5, text)"
        ]


RUST = """use std::hint::black_box;
mod shop {
    pub struct Cart { pub total: u64 }
    impl Cart { #[inline(never)] pub fn add(&mut self, price: u32, name: &str) -> u64 {
        self.total += price as u64 + std::hint::black_box(name).len() as u64; self.total } }
}
fn main() { let mut cart = black_box(shop::Cart { total: 3 });
    for _ in 0..10 { black_box(black_box(&mut cart).add(black_box(7), black_box("tea"))); } }
"""


@pytest.mark.parametrize("level", [0, 2])
def test_rust_with_v0_names(conda, level):
    Path("prog.rs").write_text(RUST)
    run(conda / "rustc", "-g", f"-Copt-level={level}", "-Csymbol-mangling-version=v0", "-Clinker=gcc", "prog.rs")
    fields = "args.self->total, args.price, str(args.name.data_ptr, args.name.length)"
    result = query(f'uprobe:"<prog::shop::Cart>::add" {{ print(({fields})); @[ustack(2)] = count(); }}')
    assert result.lines[0] == "(3, 7, tea)" and names_in(result.stdout)[:2] == ["<prog::shop::Cart>::add", "prog::main"]
    found, _ = record("methods=*Cart>::add()")
    assert len(found) == 20 and "price=7" in found[0]["text"] and found[-1]["args"] == [103]


def stacks_at_getppid(*command):
    """By a query and by the recorder. The program prints its pid, for its map to be removed."""
    script = "uprobe:libc:getppid { @[ustack] = count(); }"
    queried = tracenote("query", "-q", "-c", " ".join(f"'{word}'" for word in command), "-e", script)
    recorded = tracenote("run", "-X", "trigger=method{libc/getppid,stacktrace}", "-o", "t.tn", "--", *command)
    frames = [frame["function"] or "" for each in records("t.tn") for frame in each.get("stack", [])]
    for result in (queried, recorded):
        Path(f"/tmp/perf-{result.stdout.split()[0]}.map").unlink()
    assert names_in(queried.stdout), queried
    assert frames, recorded
    return names_in(queried.stdout), frames


def assert_in_order(patterns, names):
    assert re.search(".*".join(patterns), "\n".join(names), re.S), names


def test_node():
    script = "function inner() { return process.ppid } function outer() { return inner() + 1 } " \
        "console.log(String(process.pid)); outer()"
    for names in stacks_at_getppid("node", "--perf-basic-prof", "--interpreted-frames-native-stack", "-e", script):
        assert_in_order(["getppid", "inner", "outer", "node::Start"], names)


def test_python_3_12(conda):
    script = "import os\ndef inner(): os.getppid()\ndef outer(): inner()\nprint(os.getpid()); outer()"
    for names in stacks_at_getppid(conda / "python3.12", "-X", "perf", "-c", script):
        assert_in_order(["getppid", "py::inner", "py::outer", "py::<module>", "Py_RunMain|pymain"], names)


JAVA = """class Spin {
    static long sink;
    static void inner() { for (int i = 0; i < 100000; i++) sink += i ^ sink; }
    public static void main(String[] words) {
        System.out.println(ProcessHandle.current().pid());
        for (int i = 0; i < 10000; i++) inner();
    } }"""


def test_java():
    Path("Spin.java").write_text(JAVA)
    [jdk] = Path("/usr/lib/jvm").glob("java-17-openjdk-*")
    run(jdk / "bin/javac", "Spin.java")
    flags = "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer -XX:-UsePerfData"
    result = query("profile:hz:199 { @[ustack] = count(); }", f"{jdk}/bin/java -Xbatch {flags} Spin")
    Path(f"/tmp/perf-{result.lines[0]}.map").unlink()
    assert_in_order([r"Spin\.(inner|main)", "JavaCalls::call_helper", "start_thread"], names_in(result.stdout))


@pytest.mark.parametrize("flags", [[], ["-DTN_FAST", f"-L{BUILD}", "-ltracenote", f"-Wl,-rpath,{BUILD}"]])
def test_templates_survive_bolt(flags):
    build("""#include <tracenote.h>
        KEPT void work(int n) { TN_EVENT(app, step, "first %d", n); sink++; TN_EVENT(app, step, "second %d", -n); }
        int main(void) { work(sink + 1); return 0; }""", "-O2", "-Wl,--emit-relocs", *flags)
    before = address_of("work")
    run("llvm-bolt-19", "prog", "-o", "prog.bolt", "--lite=0")
    assert address_of("work", "prog.bolt") != before
    assert count_records("maximal=app", "./prog.bolt") == ({"step": 2}, "")
    assert texts("t.tn") == ["first 1", "second -1"]


def test_debuginfod_is_asked_only_when_the_user_says_so(lab):
    os.mkdir("served")
    shutil.copy(build(NESTED, "-O2", "-g"), "served")
    run("strip", "prog")
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = "http://127.0.0.1:%d" % free.getsockname()[1]
    [build_id] = re.findall(r"Build ID: (\w+)", run("readelf", "-n", "prog").stdout)
    os.makedirs(f"served/buildid/{build_id}")
    shutil.copy("served/prog", f"served/buildid/{build_id}/debuginfo")
    port = url.rpartition(":")[2]
    with open("log", "w") as log:
        server = Process("/usr/bin/python3", "-um", "http.server", port, "-b127.0.0.1", "-dserved", stderr=log)
        lab.keep(server)
    assert "Serving" in server.line()
    plain = {"PATH": os.environ["PATH"], "TRACENOTE_RUNTIME_DIR": lab.folder / "runtime",
             "DEBUGINFOD_CACHE_PATH": lab.folder / "cache"}
    assert "no function" in query("uprobe:leaf { }", env=plain | {"DEBUGINFOD_URLS": url}, status=1).stderr
    assert Path("log").read_text() == ""
    asked = plain | {"TRACENOTE_DEBUGINFOD": url}
    assert count("uprobe:leaf /args.depth == 3/", env=asked) == (1, "")
    assert recorded_stack(env=asked)[:4] == NESTED_STACK
    server.popen.kill()
    server.popen.wait()
    shutil.rmtree("cache")
    assert "check TRACENOTE_DEBUGINFOD" in query("uprobe:leaf { }", env=asked, status=1).stderr
