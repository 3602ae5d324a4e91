"""Which code a function's name means, and what is said of calls that cannot be seen."""

import os
import platform
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PLAIN_PROGRAMS, TRACENOTE, Process, run, tracenote
from shipped import address_of, build, count, count_records, query

heavy = pytest.mark.heavy
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the instructions are x86-64's")
TEN_TIMES = "int main(void) { for (int i = 0; i < 10; i++) %s; return 0; }\n"
WORK = "KEPT void work(void) { sink++; }\n"


def test_an_ifunc_is_the_implementation_that_the_process_uses():
    hits, said = count("uprobe:libc:memcpy /arg2 == 4321/", PLAIN_PROGRAMS / "shipped")
    assert hits == 10 and "left out" not in said


STRING_CALLS = """
#include <string.h>
#include <strings.h>
char text[64] = "some words of a sentence", copy[64];
int main(void) { for (int i = 0; i < 10; i++) {
    sink += strlen(text) + strcmp(text, copy) + memcmp(text, copy, 9) + strcasecmp(text, copy);
    sink += strspn(text, "a set of over sixteen letters") + !strpbrk(text, "wz") + !strstr(text, "of");
    sink += !memchr(text, 'w', 9) + !strrchr(text, 'w') + strnlen(text, 9) + !memset(text, 's', 1); } }
"""


@heavy
@pytest.mark.parametrize("tunables", ["", "glibc.cpu.hwcaps=-AVX512VL,-AVX2,-AVX_Fast_Unaligned_Load"])
def test_each_call_of_libcs_string_functions_counts_once(tunables):
    build(STRING_CALLS, "-O1", "-fno-builtin", "-no-pie", "-Wl,-z,now")
    names = "memchr memcmp memset strcasecmp strcmp strlen strnlen strpbrk strrchr strspn strstr".split()
    probes = ", ".join(f"uprobe:libc:{name}" for name in names)
    script = f"{probes} /arg0 == {address_of('text')}/ {{ @[func] = count(); }}"
    result = query(script, env=os.environ | {"GLIBC_TUNABLES": tunables})
    assert result.lines == [f"@[{name}]: 10" for name in names] and "left out" not in result.stderr


OWN_IFUNC = """
static KEPT int slow(int n) { sink++; return n + 1; }
static KEPT int quick(int n) { if (n % 2) return slow(n); sink++; return n + 1; }
static void *choose(void) { return sink ? slow : quick; }
int next(int) __attribute__((ifunc("choose")));
""" + TEN_TIMES % "next(i)"


@heavy
@pytest.mark.parametrize("flags", [["-O2"], ["-O1", "-no-pie"], ["-O2", "-static"]])
def test_an_implementation_that_goes_on_in_another_counts_once(flags):
    build(OWN_IFUNC, *flags)
    assert count("uprobe:./prog:next") == count("uretprobe:./prog:next") == (10, "")
    assert count_records("methods=next") == ({"next__entry": 10, "next__exit": 10}, "")


@heavy
@on_x86
def test_an_ifunc_that_cannot_be_probed_says_so():
    assert "vDSO" in query("uprobe:libc:gettimeofday { }", "/bin/true", status=1).stderr
    assert "vDSO" in count_records("methods=libc/time", "/bin/true")[1]


SCALE = "static KEPT void scale(int value, int factor) { sink += value * factor; }\n" + TEN_TIMES % "scale(i, 7)"


@heavy
def test_a_copy_is_the_function_and_keeps_its_own_name_too():
    build(SCALE, "-O2", "-g")
    assert address_of("scale.constprop.0")
    assert query("uprobe:scale { @[func] = count(); }").lines == ["@[scale]: 10"]
    assert count("uprobe:scale*") == count("uprobe:scale.constprop.0") == (10, "")
    assert "its copy scale.constprop.0" in count("uprobe:scale /arg1 == 7/")[1]
    assert count("uprobe:scale /args.factor == 7/") == (10, "")


SPLIT = """
#include <stdio.h>
int check(int value) {
    if (__builtin_expect(value < 0, 1)) return 0;
    %s
    return %s;
}
int (*volatile unseen)(int) = check;
int main(void) { for (int i = 0; i < 10; i++) sink += check(sink > 1000000 ? -1 : i) + check(sink & 7) + unseen(i)
    + unseen(-1); return 0; }
"""
LONG_PATH = 'fprintf(stderr, "%.0d", value & 0); sink += value;' * 12


@heavy
@pytest.mark.parametrize("flags", [["-g"], [], ["-fno-optimize-sibling-calls"]])
def test_a_split_function_counts_once_whether_or_not_its_start_was_inlined(flags):
    build(SPLIT % (LONG_PATH, "value"), "-O2", *flags)
    assert address_of("check.part.0")
    warning = r"check \(2 inlined copies\)" if "-g" in flags else "has split check"
    for hits, said in (count("uprobe:check"), count("uretprobe:check")):
        assert hits == 40 and re.search(warning, said) and said.count("\n") == 1
    names, said = count_records("methods=check")
    assert names == {"check__entry": 40, "check__exit": 40} and re.search(warning, said)
    assert count_records("methods=check.part.0")[0]["check.part.0__entry"] == 30


@heavy
def test_functions_that_link_time_optimisation_renames():
    Path("other.c").write_text("extern volatile long sink; static __attribute__((noinline)) void work(void)"
                               "{ sink += 2; } void other(void) { work(); }")
    build(f"static {WORK} void other(void);" + TEN_TIMES % "work(), other()", "other.c", "-O2", "-flto")
    assert address_of("work.lto_priv.1")
    assert count("uprobe:work") == (20, "")


@heavy
def test_a_cold_part_is_never_an_entry():
    build("""__attribute__((cold, noipa)) void complain(int value) { sink = value; }
        __attribute__((noipa)) int handle(int n) { if (n % 5 == 0) complain(n), complain(n + 1); return sink + n; }
        """ + TEN_TIMES % "handle(i)", "-O2", "-g")
    assert address_of("handle.cold") and count("uprobe:handle*") == (10, "")
    assert "no call goes there" in query("uprobe:handle.cold { }", status=1).stderr


@heavy
@pytest.mark.parametrize("compiler", ["gcc", "clang", "g++"])
def test_inlined_copies_are_counted(compiler):
    build("""static inline __attribute__((always_inline)) void both(void) { sink++; }
        static inline __attribute__((always_inline)) void only(void) { sink++; }
        void (*volatile unseen)(void) = both;
        int main(void) { both(); only(); both(); unseen(); return 0; }""", "-O2", "-g", compiler=compiler)
    hits, said = count("uprobe:both")
    assert hits == 1 and "(2 inlined copies)" in said and "only" not in said
    assert "only (1 inlined copy)" in query("uprobe:only { }", status=1).stderr
    assert "(2 inlined copies)" in count_records("methods=both")[1]
    assert "only (1 inlined copy)" in count_records("methods=only")[1]


@heavy
@on_x86
def test_a_loop_at_the_entry_is_said_to_fire_at_each_turn():
    build('__asm__(".text; .type spin,@function; spin: dec %edi; jnz spin; ret; .size spin,.-spin"); void spin(int);'
          + TEN_TIMES % "spin(3)")
    hits, said = count("uprobe:spin")
    assert hits == 30 and "each turn" in said and count("uretprobe:spin") == (10, "")


@heavy
def test_a_name_with_a_dollar():
    build("KEPT void run$1(void) { sink++; }" + TEN_TIMES % "run$1()", "-O1")
    assert count('uprobe:./prog:"run$1"') == (10, "")
    assert query(r'uprobe:"$1":run\$1 { @ = count(); }', "./prog", "./prog").lines == ["@: 10"]
    assert count_records("methods=run$1")[0]["run$1__entry"] == 10


@heavy
def test_versions_of_a_symbol():
    Path("map").write_text("V1 { }; V2 { } V1;")
    build("""void one(void) { sink++; } void two(void) { sink += 2; }
        __asm__(".symver one,work@V1; .symver two,work@@V2");""",
          "-O1", "-shared", "-fPIC", "-s", "-Wl,--version-script=map", name="libwork.so")
    build('void work(void), old(void); __asm__(".symver old,work@V1");' + TEN_TIMES % "work(), work(), old()",
          "./libwork.so")
    wanted = {"work": 30, "work@V1": 10, "work@V2": 20, "work@@V2": 20}
    assert {name: count(f"uprobe:libwork:{name}")[0] for name in wanted} == wanted
    assert count_records("methods=work@V1") == ({"work@V1__entry": 10, "work@V1__exit": 10}, "")


@heavy
@on_x86
def test_an_address_must_start_an_instruction():
    build(WORK + TEN_TIMES % "work()", "-O1")
    start = address_of("work")
    code = run("objdump", "--disassemble=work", "prog").stdout
    second = int(re.findall(r"^ +(\w+):", code, re.M)[1], 16)
    assert count(f"uprobe:work+{second - start}") == (10, "")
    run("strip", "prog")
    assert count(f"uprobe:{start:#x}") == count(f"uretprobe:{start:#x}") == count(f"uprobe:{second:#x}") == (10, "")
    assert "middle of an instruction" in query(f"uprobe:{start + 1:#x} {{ }}", status=1).stderr
    assert "no function of" in query("uprobe:0x10 { }", status=1).stderr


@heavy
def test_a_function_that_has_moved_gets_a_hint():
    build("int main(void) { return 0; }", "-Wl,--no-as-needed", "-l:libpthread.so.0")
    assert "write uprobe:libc:pthread_create" in query("uprobe:libpthread:pthread_create { }", status=1).stderr
    assert "write libc/pthread_create" in count_records("methods=libpthread/pthread_create")[1]


@heavy
@on_x86
def test_a_32_bit_program_is_not_supported():
    build('void _start(void) { __asm__ volatile("int $0x80" : : "a"(1), "b"(0)); }', "-m32", "-nostdlib", "-static")
    for said in (count_records("methods=work")[1], query("uprobe:./prog:work { }", status=1).stderr):
        assert "32-bit file, which is not supported" in said and "stripped" not in said


LOADER = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
    void *library = dlopen(words[1], RTLD_NOW);
    for (puts(""); !fflush(stdout) && getchar() != EOF; puts("done"))
        for (int i = 0; i < 10; i++) ((void (*)(void))dlsym(library, "work"))();
}
"""


def count_in(lab, process, probe):
    script = f"{probe} {{ @ = count(); }}"
    tracer = lab.keep(Process(TRACENOTE, "query", "-p", process.pid, "-e", script, stderr=subprocess.PIPE))
    assert tracer.line().startswith("Attaching") and process.ask("") == "done"
    tracer.signal(signal.SIGINT)
    output, said = tracer.finish()
    return output.split(), said


@heavy
@pytest.mark.parametrize("upgrade", ["replaced", "deleted", "relinked"])
def test_a_path_names_what_the_process_has_mapped(lab, upgrade):
    build(WORK, "-shared", "-fPIC", name="libwork.so.1.1")
    os.symlink("libwork.so.1.1", "libwork.so.1")
    process = lab.start(build(LOADER), "./libwork.so.1")
    shutil.copy("libwork.so.1.1", "libwork.so.1.2")
    if upgrade == "replaced":
        os.rename("libwork.so.1.2", "libwork.so.1.1")
    else:
        os.unlink("libwork.so.1.1")
        os.unlink("libwork.so.1")
    if upgrade == "relinked":
        os.symlink("libwork.so.1.2", "libwork.so.1")
    for path in (lab.folder / "libwork.so.1", "./libwork.so.1.1", "libwork", "*", "libw*"):
        assert count_in(lab, process, f"uprobe:{path}:work") == (["@:", "10"], ""), path


@heavy
def test_a_file_that_is_not_mapped_is_named(lab):
    build(WORK, "-shared", "-fPIC", name="libwork.so")
    shutil.copy("libwork.so", "other.so")
    process = lab.start(build(LOADER), "./libwork.so")
    assert "seen to map ./other.so" in count_in(lab, process, "uprobe:./other.so:work")[1]
    assert "seen to map ./other.so" in count("uprobe:./other.so:work", "./prog ./libwork.so")[1]
    assert count("uprobe:./libwork.so:work", "./prog ./libwork.so", input="\n") == (10, "")


@heavy
def test_a_wildcard_path_takes_in_files_that_load_later():
    build(WORK, "-shared", "-fPIC", name="libwork.so")
    build(LOADER)
    hits, said = count("uprobe:*:work", "./prog ./libwork.so", input="\n")
    assert hits == 10 and "waiting" in said
    assert "no function matches" in query("uprobe:*:absent { }", "./prog ./libwork.so", status=1).stderr


@heavy
def test_listing_with_a_wildcard_path(lab):
    process = lab.start(build(LOADER), build(WORK, "-shared", "-fPIC", name="libwork.so"))
    listed = tracenote("query", "-p", process.pid, "-l", "uprobe:*:work").stdout
    assert listed == f"uprobe:{lab.folder}/libwork.so:work\n"


@heavy
@on_x86
def test_a_function_that_jumps_into_another_is_named():
    build("#include <wchar.h>\nwchar_t wide[9];" + TEN_TIMES % "wmemset(wide, 1, 9)", "-fno-builtin")
    assert "with wmemset, whose returns are seen too" in count("uretprobe:libc:memset")[1]
    assert count("uprobe:libc:memset") == (0, "")
    assert "with strcasecmp, whose calls" in count("uprobe:libc:strcasecmp_l")[1]


@heavy
def test_merged_functions_name_each_other():
    build(WORK + 'void rest(void) __attribute__((alias("work")));' + TEN_TIMES % "work(), rest()")
    hits, said = count("uprobe:work")
    assert hits == 20 and "work shares its code with rest" in said
    assert "rest shares its code with work" in count_records("methods=rest")[1]


@heavy
def test_a_numbered_copy_is_the_function():
    build(f'static {WORK} KEPT void other(void) __asm__("work.1"); void other(void) {{ sink += 2; }}'
          + TEN_TIMES % "work(), other()")
    assert count("uprobe:work") == (20, "")


@heavy
def test_a_name_needs_no_template_arguments_or_abi_tag():
    build("""#include <string>
        template <class T> struct Box { KEPT static T twice(T n) { return sink = n + n; } };
        KEPT std::string name() { return "x"; }
        int main() { Box<int>::twice(1); Box<long>::twice(1); name(); }""", compiler="g++")
    assert (count('uprobe:"Box::twice"')[0], count("uprobe:name")[0]) == (2, 1)
    assert sum(count_records("methods=Box::twice")[0].values()) == 4
