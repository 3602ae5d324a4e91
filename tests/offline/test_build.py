"""What the compilers, the linker and the build make of the header and the library."""

import os
import re
import subprocess

import pytest

from harness import BUILD, ROOT, json_lines, run, tracenote

COMPILERS = {
    "gcc": ["gcc", "-std=c11", "-xc"],
    "clang": ["clang", "-std=c11", "-xc"],
    "g++": ["g++", "-std=c++11", "-xc++"],
    "clang++": ["clang++", "-std=c++20", "-xc++"],
}
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
FAST = ["-DTN_FAST", "-xnone", BUILD / "libtracenote.a"]
either_way = pytest.mark.parametrize("flags", [[], FAST], ids=["kernel", "fast"])


def every_compiler(test):
    return pytest.mark.every_compiler(pytest.mark.parametrize("compiler", COMPILERS)(test))


def compile_body(compiler, body, *flags, status=0, header="tracenote.h"):
    source = f"#include <{header}>\nint main(int n, char **v) {{ (void)n; (void)v; {body} }}\n"
    return run(
        *COMPILERS[compiler],
        "-I",
        ROOT / "include",
        "-",
        "-o",
        "program",
        *flags,
        input=source,
        status=status,
    )


@every_compiler
@pytest.mark.parametrize("flags", [[], ["-DTN_DISABLE"]], ids=["on", "disabled"])
def test_a_wrong_site_does_not_compile(compiler, flags):
    compile_body(compiler, 'TN_EVENT(a, b, "%d %s", n, *v);', "-fsyntax-only", *flags)
    for arguments in [
        '"%s", n',
        '"%d", *v',
        '"%d"',
        '"", n',
        '"%ld", n',
        '"%d", 1L',
        '"%f", n',
        '"%d", 1.5',
        "*v",
        '"%Lf", 1.5L',
        '"' + "%d" * 13 + '"' + ", n" * 13,
    ]:
        result = compile_body(
            compiler, f"TN_EVENT(a, b, {arguments});", "-fsyntax-only", *flags, status=None
        )
        assert result.returncode != 0, arguments
    compile_body(compiler, 'TN_POINT(EVENT, a, b, 10, "", "");', "-fsyntax-only", *flags, status=1)


@every_compiler
@pytest.mark.parametrize("flags", [[], ["-DTN_DISABLE"], ["-DTN_FAST"]], ids=["on", "disabled", "fast"])
def test_a_wrong_mark_does_not_compile(compiler, flags):
    ten = '"' + "%d" * 10 + '"' + ", n" * 10
    good = f'TN_EVENT_AT(1U, 0, a, b, {ten}); TN_SCOPE(a, c, "%d", n); TN_LINK_IN(a, d, v);'
    good += 'TN_COUNTER_DEFINE(a, e, "", 1, 0); TN_COUNTER(a, e, 1.5); TN_ALLOC(a, f, n);'
    good += f'TN_ASYNC_ENTRY(a, g, v, "%d" {ten}, n); TN_ASYNC_SCOPE(a, g, v); TN_ASYNC_EXIT(a, g, v, "");'
    good += 'TN_POINT(ASYNC_SCOPE, a, h, 1, "", n); TN_ASYNC_EXCEPTION_EXIT(a, h, n, "%d", n);'
    fussy = {"g++": ["-Wuseless-cast"], "gcc": ["-Wvla"]}.get(compiler, ["-Wused-but-marked-unused"])
    compile_body(compiler, good, "-c", *STRICT, *fussy, *flags)
    for body in [
        'TN_SCOPE(a, b, "%s", n);',
        'TN_TAG(a, b, "%d");',
        "TN_COUNTER(a, b, *v);",
        "TN_COUNTER(a, b, n, n);",
        "TN_COUNTER_AT(1, 0, a, b, *v);",
        "TN_LINK_OUT(a, b, 1.5);",
        "TN_ALLOC(a, b, v);",
        'TN_ASYNC_ENTRY(a, b, 1.5, "");',
        'TN_ASYNC_ENTRY(a, b, n, "%d");',
        'TN_ASYNC_EXIT(a, b, n, "%s", n);',
        'TN_ASYNC_EXIT(a, b, "%d", n);',
        "TN_ASYNC_SCOPE(a, b, 1.5);",
        'TN_EVENT_AT(1, 0, a, b, "%llu");',
        'TN_ENTRY_AT(1, 0, a, b, "", n);',
        f'TN_EVENT_AT(1, 0, a, b, "%d" {ten}, n);',
        'TN_COUNTER_DEFINE(a, b, "", 0, 0);',
        'TN_COUNTER_DEFINE(a, b, "", 1, 2);',
    ]:
        assert compile_body(compiler, body, "-fsyntax-only", *flags, status=None).returncode, body


@every_compiler
def test_a_jump_past_a_scope_does_not_compile(compiler):
    """It would leave the block through an exit that was never chosen."""
    compile_body(compiler, 'if (n) goto out; TN_SCOPE(a, b, ""); out: return 0;', "-c", status=1)
    compile_body(compiler, 'TN_SCOPE(a, b, ""); if (n) goto out; out: return 0;', "-c", *STRICT)


@every_compiler
def test_off_and_disabled_sites_evaluate_nothing(compiler):
    body = 'int calls = 0; TN_EVENT(a, b, "%d", ++calls); return calls + TN_ENABLED(a, b);'
    compile_body(compiler, body, *STRICT)
    run("./program")
    assert "a.b" in tracenote("list", "program").stdout
    compile_body(compiler, body, "-DTN_DISABLE", *STRICT)
    run("./program")
    assert "stapsdt" not in run("readelf", "-S", "program").stdout


@every_compiler
def test_the_librarys_header_is_silent_and_links_statically(compiler):
    body = """const char *templates[] = { TN_TEMPLATE_EVENT "%d %s %g %p %lu", TN_TEMPLATE_EXIT "" };
        const int handle = tn_register("a", templates, 2);
        TN_EVENT(own, site, "");
        return tn_trace(handle, 0, n, *v, 0.5F, v, sizeof(n)) | tn_trace(handle, 1);"""
    compile_body(
        compiler, body, "-xnone", BUILD / "libtracenote.a", "-O2", *STRICT, header="tracenote/runtime.h"
    )
    run("./program")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the instructions are x86-64's")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags, test", [([], "cmpw"), (FAST, "cmpq")], ids=["kernel", "fast"])
def test_a_site_that_is_off_is_two_instructions(compiler, flags, test):
    compile_body(compiler, 'TN_EVENT(a, b, "%d %s", n * 3, v[n]); return 0;', "-O2", *flags)
    code = run("objdump", "--disassemble=main", "--no-show-raw-insn", "program").stdout
    found = re.findall(r"^ +\w+:\t(\w+)", code, re.M)
    # clang 14 saves the registers for the call to the library on entry to the function, where gcc waits for a hit.
    if flags and compiler == "clang":
        found = [each for each in found if each not in ("push", "pop", "add")]
    assert found[:4] == [test, "jne", "xor", "ret"]


@every_compiler
@either_way
def test_every_macro_compiles_without_a_warning(compiler, flags):
    sources = [ROOT / "tests/programs/matrix" / name for name in ("main.c", "other.c")]
    sdt = ["-idirafter", f"/usr/include/{os.uname().machine}-linux-gnu"]
    run(*COMPILERS[compiler], *STRICT, *sdt, "-O2", "-I", ROOT / "include", *sources, "-o", "program", *flags)
    assert tracenote("list", "program").stderr == ""


def test_the_loader_refuses_what_the_compiler_lets_by():
    compile_body(
        "gcc",
        """TN_EVENT(a, count, "%n", &n); TN_EVENT(a, error, "%m");
        TN_EVENT(a, wide, "%ls", L""); TN_EVENT(a, numbered, "%1$d", n); TN_EVENT(a, good, "%d", n);
        TN_EVENT(a, mismatch, "%s", n); TN_EVENT(a, few, "%d");""",
        "-w",
    )
    result = tracenote("list", "program", "--json")
    assert [line["name"] for line in json_lines(result.stdout)] == ["good"]
    assert re.findall(r"a\.(\w+) is left out", result.stderr) == [
        "count",
        "error",
        "wide",
        "numbered",
        "mismatch",
        "few",
    ]


@either_way
def test_two_files_with_a_site_on_the_same_line_keep_their_own_templates(lab, flags):
    for name in ("one", "two"):
        (lab.folder / f"{name}.c").write_text(
            f'#include <tracenote.h>\nvoid {name}(void) {{ TN_EVENT(a, b, "{name}"); }}\n'
        )
    run("gcc", "-I", ROOT / "include", "-O2", "-shared", "-fPIC", "one.c", "two.c", "-o", "both.so", *flags)
    [tracepoint] = json_lines(tracenote("list", "both.so", "a.b", "--json").stdout)
    assert [(site["file"], site["template"]) for site in tracepoint["sites"]] == [
        ("one.c", "one"),
        ("two.c", "two"),
    ]


def test_the_library_exports_only_its_versioned_functions():
    header = (ROOT / "include/tracenote/runtime.h").read_text()
    exported = run("nm", "-D", "--defined-only", BUILD / "libtracenote.so").stdout
    versions = dict(re.findall(r" [B-Z] (\w+)(?:@@(\S+))?", exported))
    for_lane = re.findall(r"^TN_I_LANE_CALL .*(tn_\w+)\(", (ROOT / "include/tracenote.h").read_text(), re.M)
    assert set(versions) == {*re.findall(r"^\w[\w ]* \*?(tn_\w+)\(", header, re.M), *for_lane}
    assert set(versions.values()) == {"TRACENOTE_0.1", "TRACENOTE_0.2", "TRACENOTE_0.3", "TRACENOTE_0.4"}
    first = "micros register resume resume_this set snap suspend suspend_this tracev"
    assert all(versions[f"tn_{name}"] == "TRACENOTE_0.1" for name in first.split())


def test_the_reader_exports_only_its_versioned_functions():
    header = (ROOT / "include/tracenote/reader.h").read_text()
    declared = set(re.findall(r"^\w[\w *]*\b(tn_\w+)\(", header, re.M))
    shared = run("nm", "-D", "--defined-only", BUILD / "libtracenote-reader.so").stdout
    static = run("nm", "-g", "--defined-only", BUILD / "libtracenote-reader.a").stdout
    assert set(re.findall(r" [B-Z] (\S+)", static)) == declared
    exported = re.findall(r" [B-Z] (\S+)", shared)
    assert {re.fullmatch(r"(\w+)@@TRACENOTE_READER_0\.\d+", name)[1] for name in exported} == declared
    for compiler in COMPILERS:
        compile_body(compiler, "", "-fsyntax-only", *STRICT, header="tracenote/reader.h")


def test_no_bpf_frame_is_large_enough_for_a_per_cpu_stack():
    """The kernel rounds a frame up to 16 bytes, and shares those of 64 or more between threads."""
    code = subprocess.check_output(
        ["llvm-objdump", "-d", BUILD / "bpf/capture.bpf.o", BUILD / "bpf/lifecycle.bpf.o"],
        text=True,
    )
    # Nothing can preempt these.
    never_preempted = "send_own_stack|send_signal|remember_fault|ask_for_stack|on_waking|on_new_cgroup"
    code = re.sub(rf"<({never_preempted})>:\n.*?(?=<[a-z_]+>:)", "", code, flags=re.S)
    offsets = re.findall(r"r10 - (\w+)\)", code) + re.findall(r"= r10\n.*\+= -(\w+)", code)
    assert len(offsets) > 20 and max(int(offset, 0) for offset in offsets) <= 48


def test_the_build_names_a_dependency_that_is_too_old(lab):
    (lab.folder / "bpf").mkdir()
    (lab.folder / "bpf/libbpf_version.h").write_text("#define LIBBPF_MAJOR_VERSION 0\n#define LIBBPF_MINOR_VERSION 8\n")
    flags = [f"BUILD={lab.folder}/build", f"CPPFLAGS=-I{lab.folder}", "BPFTOOL=absent"]
    errors = run("make", "-C", ROOT, *flags, status=2).stderr
    assert re.findall(r"(\w+) is missing, or older than ([\d.]+);", errors) == [("libbpf", "1.1"), ("bpftool", "7.0")]
