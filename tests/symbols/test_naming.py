"""Names for addresses, from wherever a program's symbols are; and a query's stacks."""

import os
import platform
import re
import shutil
from pathlib import Path

import pytest

from harness import PLAIN_PROGRAMS, run, tracenote
from shipped import NESTED, NESTED_STACK, build, count, count_records, is_in_order, names_in, query, recorded_stack

heavy = pytest.mark.heavy
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the instructions are x86-64's")


def test_a_querys_stack_passes_through_libc_and_a_signal_without_frame_pointers():
    result = query("uprobe:leaf { @[ustack] = count(); }", PLAIN_PROGRAMS / "shipped")
    names = names_in(result.stdout)
    assert names[:2] == ["leaf", "compare"] and result.stderr == ""
    assert is_in_order(["on_signal", "middle", "main", "_start"], names)


@heavy
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-O0", "-O2 -fno-omit-frame-pointer", "-O2 -fomit-frame-pointer -static"])
def test_the_direct_caller_is_there_at_an_entry_in_a_leaf_and_at_a_return(compiler, flags):
    build(NESTED, *flags.split(), compiler=compiler)
    for probe, first in (("uprobe:leaf", "leaf"), ("usdt:app:hit", "leaf"), ("uretprobe:leaf", "middle")):
        names = names_in(query(f"{probe} {{ @[ustack(3)] = count(); }}").stdout)
        assert names[0] == first and names[names.index("middle") + 1] == "main" and len(names) == 3, probe


@heavy
def test_a_profile_has_whole_stacks_and_names_in_the_kernel():
    build("""#include <fcntl.h>
        #include <time.h>
        #include <unistd.h>
        char bytes[1 << 20];
        KEPT void spin(int fd) { while (clock() < CLOCKS_PER_SEC / 4) sink += read(fd, bytes, sizeof(bytes)); }
        int main(void) { spin(open("/dev/zero", O_RDONLY)); return 0; }""", "-O2")
    result = query("profile:hz:997 { @f[func] = count(); @s[ustack(3)] = count(); }")
    *_, (hottest, _) = re.findall(r"@f\[(.*)\]: (\d+)", result.stdout)
    assert re.search(rf" [tT] {re.escape(hottest)}$", Path("/proc/kallsyms").read_text(), re.M)
    assert names_in(result.stdout)[-2:] == ["spin", "main"]


@heavy
def test_mini_debug_info():
    build(NESTED, "-O1", "-g")
    run("objcopy", "--only-keep-debug", "prog", "mini")
    run("objcopy", "-S", "-K", "leaf", "-K", "middle", "-K", "main", "mini")
    run("xz", "mini")
    run("strip", "prog")
    shutil.copy("prog", "damaged")
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", "prog")
    assert count("uprobe:leaf") == (1, "") and count_records("methods=leaf")[0]["leaf__exit"] == 1
    assert [name for name, _ in recorded_stack()[:3]] == ["leaf", "middle", "main"]
    Path("cut").write_bytes(Path("mini.xz").read_bytes()[:100])
    run("objcopy", "--add-section", ".gnu_debugdata=cut", "damaged")
    assert "no function" in query("uprobe:leaf { }", "./damaged", status=1).stderr


def assert_has_lines_and_parameters(command="./prog"):
    assert recorded_stack(command)[:4] == NESTED_STACK
    assert count("uprobe:leaf /args.depth == 3/", command) == (1, "")


@heavy
@pytest.mark.parametrize("how", ["zstd", "zlib", "zlib-gnu"])
def test_compressed_sections(how):
    build(NESTED, "-O2", "-g")
    run("objcopy", f"--compress-debug-sections={how}", "prog")
    assert_has_lines_and_parameters()


@heavy
def test_a_common_file_of_dwz():
    shutil.copy(build(NESTED, "-O2", "-g"), "twin")
    run("dwz", "-m", "common.debug", "prog", "twin")
    assert ".gnu_debugaltlink" in run("readelf", "-S", "-W", "prog").stdout
    assert_has_lines_and_parameters()


@heavy
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("version", [4, 5])
def test_split_dwarf_where_it_was_built_and_beside_the_program(compiler, version):
    build(NESTED, "-O2", f"-gdwarf-{version}", "-gsplit-dwarf", "-c", compiler=compiler, name="unit.o")
    run(compiler, "unit.o", "-o", "prog")
    assert_has_lines_and_parameters()
    os.mkdir("moved")
    for name in ("prog", "unit.dwo"):
        shutil.move(name, "moved")
    assert_has_lines_and_parameters("moved/prog")


@heavy
def test_a_split_file_that_is_a_pipe_is_not_opened():
    build(NESTED, "-O2", "-g", "-gsplit-dwarf", "-c", name="unit.o")
    run("gcc", "unit.o", "-o", "prog")
    os.unlink("unit.dwo")
    os.mkfifo("unit.dwo")
    assert recorded_stack()[:2] == [("leaf", 5), ("middle", 7)]
    assert ".dwo" in count("uprobe:leaf")[1]


GENERATED = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tracenote.h>
#include <unistd.h>
KEPT void callback(void) { TN_EVENT(app, hit, "here"); }
int main(void) {
    /* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
    static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
    void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const char *how = getenv("HOW");
    char path[64];
    memcpy(page, code, sizeof(code));
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    fprintf(fopen("made", "a"), "%s\n", path);
    FILE *map = fopen(strcmp(how, "link") ? path : "real.map", "w");
    fprintf(map, "nonsense\n%lx 8 earlier\n0x%lx 0x8 loop \033[2J\r\n%lx 8 cut", (long)page, (long)page, (long)page);
    fflush(NULL);
    if (!strcmp(how, "link") ? symlink(realpath("real.map", NULL), path) : !strcmp(how, "foreign") && chown(path, 1, 1))
        return 1;
    ((void (*)(void (*)(void)))page)(callback);
    return 0;
}
"""


@pytest.fixture
def generated():
    yield build(GENERATED, "-O2")
    for path in Path("made").read_text().split():
        Path(path).unlink(missing_ok=True)


@heavy
@on_x86
@pytest.mark.parametrize("how", ["own", "link", "foreign"])
def test_a_perf_map_must_be_a_regular_file_of_the_processs_user(generated, how):
    options = {"env": os.environ | {"HOW": how}}
    live = names_in(query("usdt:app:hit { @[ustack(3)] = count(); }", **options).stdout)
    recorded = [name for name, _ in recorded_stack(**options)]
    assert live[::2] == recorded[:3:2] == ["callback", "main"]
    if how == "own":
        assert (live[1], recorded[1]) == (r"loop \x1b[2J", "loop \x1b[2J")
    else:
        assert live[1].startswith("0x") and recorded[1] is None


@heavy
@on_x86
def test_a_perf_map_is_read_inside_a_container(lab):
    build(GENERATED, "-O2")
    inside = 'exec 3<prog && mount -t tmpfs none /tmp && cd /tmp && HOW=own exec /proc/self/fd/3'
    command = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", inside]
    tracenote("run", "--follow", "-X", "maximal=app,trigger=tpnid{app.hit,stacktrace}", "-o", "t.tn", "--", *command)
    assert "[2] loop" in tracenote("format", "t.tn").stdout


@heavy
@on_x86
def test_a_frame_with_no_usable_table_is_counted():
    build("""KEPT void leaf(char *a, char *b) { sink = a - b; }
        KEPT void odd(int n) { char varying[n]; _Alignas(64) char aligned[64]; leaf(varying, aligned); }
        int main(int count, char **words) { odd(count); return 0; }""", "-O2")
    assert "1 frames of ustack had no usable unwind table" in query("uprobe:leaf { print(ustack(2)); }").stderr
