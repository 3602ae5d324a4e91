"""Other people's notes: the value of every form of operand, semaphores, and faulty sites."""

import platform
import re
import shutil
from pathlib import Path

import pytest

from harness import (
    PROGRAMS,
    ROOT,
    TRACENOTE,
    Process,
    code_in_memory,
    fire_plugin_once_attached,
    has_open,
    json_lines,
    records,
    run,
    texts,
    tracenote,
    wait_until,
)

OPERANDS = PROGRAMS / "operands"
PLAIN = PROGRAMS / "plain"
IS_X86 = platform.machine() == "x86_64"
PATTERN = 0x8182838485868788
SYMBOLS = [10, -20, 30, -5000000000]


def record(program, selection):
    result = tracenote("run", "-o", "t.tn", "-X", f"maximal={selection}", program, input="\n")
    return result, records("t.tn")


def values(program, selection="forms"):
    found = {}
    for each in record(program, selection)[1]:
        found.setdefault(each["name"], []).extend(each["args"])
    return found


def test_every_form_has_its_value():
    expected = {
        "unsigned": [0x88, 0x8788, 0x85868788, PATTERN],
        "signed": [0x88 - 2**8, 0x8788 - 2**16, 0x85868788 - 2**32, PATTERN - 2**64],
        "part_of_register": [0x88 - 2**8, 0x8788, 0x85868788],
        "unsized": [0x85868788, (2**32 - 40) << 32 | 30, 7],
        "constants": [-5, 251, -1, 16, -(2**63), 2**64 - 1],
        "memory": [-20, -20, 236, 30, 10],
        "indexed": [-40, 10, 30],
        "symbols": SYMBOLS,
        "floats": [-2.5, 0.75, -2.5, 0.75],
        "unreadable": [None, 2, None, None, None, None, -1],
        "registers": list(range(17)),
    }
    if IS_X86:
        expected.update(
            x86_high_byte=[0x87, 0x87 - 2**8],
            x86_long_nop=[-20],
            x86_intel=[0x85868788 - 2**32, -20, -7, 30],
        )
    else:
        expected.update(arm64_other=[0, 0])
    assert values(OPERANDS) == expected


@pytest.mark.heavy
def test_an_unreadable_operand_costs_only_itself():
    _, [found] = record(OPERANDS, "forms.unreadable")
    assert found["arg_status"] == ["unreadable", "ok", *["unreadable"] * 4, "ok"]
    assert found["text"] == "(unreadable) 2 " + "(unreadable) " * 4 + "-1"


def test_a_query_reads_every_form_as_a_recording_does():
    expected = [each["text"] for each in record(OPERANDS, "forms")[1]]
    script = "usdt:forms:* { print(text); }"
    command = f"sh -c 'exec {OPERANDS} >/dev/null'"
    live = tracenote("query", "-q", "-c", command, "-e", script, input="\n")
    replayed = tracenote("query", "-r", "t.tn", "-e", script)
    assert [line for line in live.stdout.split("\n") if line] == expected
    assert [line for line in replayed.stdout.split("\n") if line] == expected
    assert all("arguments could not be read" in each.stderr for each in (live, replayed))


@pytest.mark.heavy
def test_symbols_in_a_program_that_loads_at_its_own_address():
    found = values(PLAIN / "operands-fixed")
    assert found["symbols"] == SYMBOLS
    if IS_X86:
        assert found["x86_absolute"][:2] == [30, -20]
        assert found["x86_absolute"][2] == found["x86_absolute"][3] > 0


@pytest.mark.parametrize(
    "form, expected",
    [
        ("exported", [*SYMBOLS[:3], None]),
        ("stripped", [None] * 4),
        ("split", SYMBOLS),
        ("split-no-id", SYMBOLS),
    ],
)
@pytest.mark.heavy
def test_symbols_of_a_stripped_program(form, expected):
    assert values(PLAIN / f"operands-{form}", "forms.symbols") == {"symbols": expected}


@pytest.mark.parametrize("own, other", [("split", "split-no-id"), ("split-no-id", "split")])
@pytest.mark.heavy
def test_a_debug_file_counts_only_if_it_is_the_programs_own(lab, own, other):
    program = lab.private_copy(f"plain/operands-{own}")
    shutil.copy(PLAIN / f"operands-{other}.debug", f"{program}.debug")
    assert values(program, "forms.symbols") == {"symbols": [None] * 4}
    Path(".debug").mkdir()
    shutil.copy(PLAIN / f"operands-{own}.debug", ".debug")
    assert values(program, "forms.symbols") == {"symbols": SYMBOLS}


@pytest.mark.heavy
def test_a_debug_file_is_found_by_build_id_in_the_processs_own_root(lab):
    program = lab.private_copy("plain/operands-split")
    [build_id] = re.findall(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)
    folder = Path("layer/debug/.build-id", build_id[:2])
    folder.mkdir(parents=True)
    shutil.copy(PLAIN / "operands-split.debug", folder / f"{build_id[2:]}.debug")
    script = f"mount -t overlay -o lowerdir=layer:/usr/lib none /usr/lib && exec {program}"
    process = lab.start("unshare", "--mount", "sh", "-c", script)
    tracer = lab.attach(process, "-o", "t.tn", "-X", "maximal=forms.symbols")
    process.ask("")
    tracer.interrupt()
    assert [each["args"] for each in records("t.tn")] == [SYMBOLS]


def assert_agrees_with_the_program(program):
    result, found = record(program, "compiled")
    printed = [float(line) for line in result.stdout.split()]
    listed = run("readelf", "-n", program).stdout if shutil.which("readelf") else ""
    assert len(found) == len(printed) == 13
    for number, (each, value) in enumerate(zip(found, printed)):
        # The double may be in a floating-point register, and an arm64 global behind a local label.
        may_be_unreadable = number == 8 or (not IS_X86 and number in (6, 7))
        assert each["args"] == [value, -7] or (
            may_be_unreadable and each["args"] == [None, -7]
        ), listed
    script = 'usdt:compiled:* { printf("%d\\n", arg0); }'
    asked = tracenote("query", "-q", "-c", f"sh -c 'exec {program} >/dev/null'", "-e", script)
    assert asked.stdout.split()[-3:] == ["-11", "-13", "14"], listed


@pytest.mark.heavy
@pytest.mark.parametrize("level", ["O0", "O2"])
def test_what_the_compiler_chooses(level):
    assert_agrees_with_the_program(PLAIN / f"compiled-{level}")


@pytest.mark.heavy
@pytest.mark.skipif(not IS_X86, reason="these are x86-64's flags")
@pytest.mark.parametrize(
    "command",
    [
        "gcc -O2 -fno-pie -no-pie",
        "gcc -O0 -masm=intel",
        "gcc -O2 -masm=intel",
        "gcc -O2 -masm=intel -fno-pie -no-pie",
        "gcc -O2 -fPIC",
        "clang -O2 -fPIC",
        "clang -O0",
        "clang -O2",
        "clang -O2 -fno-pie -no-pie",
        *(
            f"gcc -O2 -ffunction-sections -Wl,--gc-sections -fuse-ld={linker}"
            for linker in ("bfd", "gold", "lld", "mold")
        ),
    ],
)
def test_what_other_compilers_and_linkers_choose(command):
    run(*command.split(), "-o", "compiled", ROOT / "tests/programs/plain/compiled.c")
    assert_agrees_with_the_program("./compiled")


@pytest.mark.heavy
@pytest.mark.parametrize("program", [OPERANDS, PLAIN / "operands-fixed"], ids=["pie", "fixed"])
def test_each_site_has_its_own_semaphore_and_operands(lab, program):
    process = lab.start(program)
    tracer = lab.attach(process, "-o", "t.tn", "-X", "maximal={guarded.twice,guarded.left}")
    assert process.ask("") == "1 1 1"
    tracer.set("maximal=guarded.right,none=guarded.twice")
    assert process.ask("") == "0 0 2"
    tracer.interrupt()
    assert process.ask("") == "0 0 0"
    assert [(each["name"], each["args"]) for each in records("t.tn")] == [
        ("twice", [1]),
        ("twice", [2, 3]),
        ("left", []),
        ("left", []),
        ("right", []),
    ]


@pytest.mark.heavy
def test_a_faulty_note_costs_only_its_site():
    result, found = record(OPERANDS, "notes")
    assert sorted((each["name"], each["text"]) for each in found) == [
        ("folded_a", "2"),
        ("folded_c", "4"),
        ("moved", "1"),
    ]
    assert result.stdout.split("\n")[1] == "1 0 1"
    warnings = [line for line in result.stderr.splitlines() if "warning" in line]
    assert len(warnings) == 3 + IS_X86
    for name, cause in [
        ("not_a_nop", "is not a nop"),
        ("read_only", "writable data"),
        ("folded_b", "same address as notes.folded_a"),
        *[("five_byte_nop", "5-byte nop")] * IS_X86,
    ]:
        assert any(f"notes.{name} is left out" in line and cause in line for line in warnings)
    listed = json_lines(tracenote("list", "--json", OPERANDS, "notes").stdout)
    assert [each["name"] for each in listed] == ["folded_a", "folded_c", "moved"]


def test_a_semaphore_in_a_page_that_is_mapped_twice(lab):
    library = lab.private_copy("plain/guarded.so")
    tracer = lab.launch("-o", "t.tn", "-X", "maximal=guarded", PROGRAMS / "puppet")
    assert tracer.ask(f"each dlopen {library};plugin 1") == "1"
    assert tracer.ask(f"each dlclose;block-signals;dlopen {library};plugin 2") == "1"
    tracer.detach()
    assert tracer.ask("plugin 3") == "0"
    assert code_in_memory(int(tracer.greeting), library) in library.read_bytes() + bytes(65536)
    tracer.finish()
    assert [each.get("text") for each in records("t.tn")] == ["", "1", "", "2"]


@pytest.mark.heavy
def test_such_a_semaphore_under_attach(lab):
    library = lab.private_copy("plain/guarded.so")
    process = lab.start()
    process.ask(f"dlopen {library}")
    tracer = lab.attach(process, "-o", "t.tn", "-X", "maximal=guarded.work")
    assert process.ask("plugin 1") == "1"
    process.ask("dlclose")
    wait_until(lambda: not has_open(tracer.pid, library))
    process.ask(f"dlopen {library}")
    fire_plugin_once_attached(tracer, process, 2)
    assert tracer.status()["gaps"] == 1

    tracer.pause()
    assert process.ask(f"each dlclose;dlopen {library};plugin 3") == "0"
    tracer.unpause()
    assert "RELRO" in tracer.wait_for_message("guarded.work may stay silent")
    tracer.interrupt()
    assert texts("t.tn") == ["1", "2"] and "semaphores" in records("t.tn")[-1]["cause"]


@pytest.mark.heavy
def test_such_a_semaphore_in_a_library_that_a_query_names(lab):
    library = lab.private_copy("plain/guarded.so")
    script = "usdt:./guarded.so:guarded:work { @ = sum(arg0); }"
    command = f"{PROGRAMS}/puppet 'each dlopen {library};plugin 5'"
    assert tracenote("query", "-q", "-c", command, "-e", script).stdout.split() == ["@:", "5"]
    assert "RELRO" in tracenote("query", "-e", script + " BEGIN { exit(); }").stderr

    process = lab.start()
    process.ask(f"dlopen {library}")
    script = "usdt:./guarded.so:guarded:work { @[arg0] = 1; if (arg0 == 2) { exit(); } }"
    query = lab.keep(Process(TRACENOTE, "query", "-p", process.pid, "-e", script))
    assert query.line().startswith("Attaching") and process.ask("each plugin 1;dlclose") == "0"
    wait_until(lambda: not has_open(query.pid, library))
    process.ask(f"dlopen {library}")
    wait_until(lambda: process.ask("plugin 2") and query.popen.poll() is not None)
    assert sorted(query.finish()[0].split()) == ["1", "1", "@[1]:", "@[2]:"]


@pytest.mark.heavy
@pytest.mark.parametrize("linking", ["-fuse-ld=lld", "-fuse-ld=mold", "-fuse-ld=lld -static-pie"])
def test_such_a_semaphore_in_a_program(lab, linking):
    source = """#include <stdio.h>
        int plugin_work(int);
        int main(void) { do printf("%d\\n", plugin_work(7)), fflush(stdout); while (getchar() > 0); }"""
    guarded = ROOT / "tests/programs/plain/guarded.c"
    run("gcc", "-O2", *linking.split(), "-o", "program", guarded, "-xc", "-", input=source)
    program = lab.folder / "program"
    tracenote("run", "-o", "t.tn", "-X", "maximal=guarded", program)
    assert [each.get("text") for each in records("t.tn")] == ["", "7"]
    script = "usdt:guarded:work { @ = sum(arg0); }"
    assert tracenote("query", "-q", "-c", program, "-e", script).stdout.split() == ["1", "@:", "7"]

    tracer = lab.attach(program, "-o", "t.tn", "-X", "maximal=guarded.work")
    process = lab.start(program)
    wait_until(lambda: process.ask("") == "1")
    tracer.kill()
    wait_until(lambda: process.ask("") == "0")


@pytest.mark.heavy
@pytest.mark.parametrize("linker", ["lld", "mold"])
def test_the_advice_for_such_a_semaphore_works(linker):
    run(
        "gcc",
        "-O2",
        "-fPIC",
        "-shared",
        f"-fuse-ld={linker}",
        "-Wl,-z,separate-loadable-segments",
        "-o",
        "guarded.so",
        ROOT / "tests/programs/plain/guarded.c",
    )
    tracenote(
        "run",
        "-o",
        "t.tn",
        "-X",
        "maximal=guarded",
        PROGRAMS / "puppet",
        input="dlopen ./guarded.so\nplugin 6\n",
    )
    assert [each.get("text") for each in records("t.tn")] == ["", "6"]
