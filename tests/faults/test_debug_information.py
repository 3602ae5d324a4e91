"""Files whose symbols or debug information cost too much, and the child that reads the latter."""

import os
import re
import signal
import struct
from pathlib import Path

import pytest

from harness import IN_VM, PROGRAMS, ROOT, open_files, process_state, records, run, wait_until

# For each line of input, a stack that passes through the library: main, relay, and then first or
# second.
PROGRAM = """#include <stdio.h>
#include <tracenote.h>
void relay(void (*callback)(void));
static void first(void) { TN_EVENT(costly, hit, "first"); }
static void second(void) { TN_EVENT(costly, hit, "second"); }
int main(void)
{
    char line[16];

    while (puts("ready"), fflush(stdout), fgets(line, sizeof(line), stdin))
        relay(*line == 'f' ? first : second);
}
"""
LIBRARY = "void relay(void (*callback)(void)) { asm(CALL_FRAME); callback(); }"
FIRST, SECOND, MAIN = ("first", 4), ("second", 5), ("main", 11)
RELAY, RELAY_WITHOUT_LINE = ("relay", 1), ("relay", None)
WARNING = "cost too much to read"

# Each of a million entries has a million attributes, which take no room but have to be skipped.
SLOW_ENTRIES = """
    .section .debug_abbrev
    .byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x06, 0, 0
    .byte 2, 0x34, 0
    .fill 1 << 20, 2, 0x193f
    .byte 0, 0, 0
    .section .debug_info
    .4byte 2f - 1f
    1: .2byte 4; .4byte 0; .byte 8
    .byte 1; .8byte relay; .4byte 4096
    .fill 1 << 20, 1, 2
    .byte 0
    2:
"""

# Each of these one-byte instructions copies the rules for 30,000 registers.
HUNGRY_FRAME = r".cfi_undefined 30000\n.rept 100000\n.cfi_escape 0x0a\n.endr"

costly = pytest.mark.skipif(IN_VM, reason="it needs more memory and speed than the guest has")


def peak_gib(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 2**20


def launch(lab, entries="", call_frame=""):
    """The library has sound debug information unless `entries` replace it."""
    Path("relay.c").write_text(LIBRARY)
    Path("costly.c").write_text(PROGRAM)
    Path("entries.s").write_text(entries + '\n.section .note.GNU-stack, ""\n')
    flags = ["-shared", "-fPIC", "-g0" if entries else "-g", f'-DCALL_FRAME="{call_frame}"']
    run("gcc", *flags, "relay.c", "entries.s", "-o", "relay.so")
    run("gcc", "-g", f"-I{ROOT}/include", "costly.c", "./relay.so", "-o", "costly")
    selection = "maximal=costly,trigger=tpnid{costly.hit,stacktrace}"
    return lab.launch("-o", "t.tn", "-X", selection, "./costly")


def record_stack(tracer, callback):
    """A snap waits for the records before it, so the stack has been read when this returns."""
    tracer.ask(callback)
    tracer.snap()


def stacks():
    found = [hit["stack"] for hit in records("t.tn")]
    assert all(stack[-1]["function"] == "_start" for stack in found), found
    return [[(frame["function"], frame.get("line")) for frame in stack[:3]] for stack in found]


def dwarf_children(tracer):
    """Those that are dead but not reaped are included."""
    found = run("pgrep", "-x", "-P", tracer.pid, "tracenote-dwarf", status=None).stdout
    return [int(pid) for pid in found.split()]


def cpu_seconds(pid):
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return int(fields[11]) / os.sysconf("SC_CLK_TCK")


def wait_for_busy_child(tracer, other_than=None):
    """Only SLOW_ENTRIES keep a child busy for this long."""

    def find():
        children = dwarf_children(tracer)
        return [pid for pid in children if pid != other_than and cpu_seconds(pid) > 1]

    return wait_until(find)[0]


@costly
@pytest.mark.parametrize(
    "entries, call_frame, relay",
    [(SLOW_ENTRIES, "", RELAY_WITHOUT_LINE), ("", HUNGRY_FRAME, RELAY)],
    ids=["time", "memory"],
)
def test_a_file_that_costs_too_much_is_given_up_and_others_are_read(lab, entries, call_frame, relay):
    tracer = launch(lab, entries, call_frame)
    tracer.ask("first")
    tracer.wait_for_message(WARNING)
    record_stack(tracer, "second")
    assert peak_gib(tracer.pid) < 0.2
    tracer.finish()
    assert stacks() == [[FIRST, relay, MAIN], [SECOND, relay, MAIN]]


def test_the_child_starts_when_needed_holds_only_its_files_and_is_reaped(lab):
    tracer = launch(lab)
    tracer.status()
    assert not dwarf_children(tracer)
    record_stack(tracer, "first")
    [child] = dwarf_children(tracer)
    held = open_files(child).values()
    [channel] = [each for each in held if not each.startswith("/")]
    assert channel.startswith("socket:")
    assert all(Path(each).read_bytes()[:4] == b"\x7fELF" for each in held if each != channel)
    shared_mapping = re.compile(r"^\S+ r..s ", re.M)
    assert shared_mapping.search(Path(f"/proc/{tracer.pid}/maps").read_text())
    assert not shared_mapping.search(Path(f"/proc/{child}/maps").read_text())
    assert re.search(r"Max data size +\d+ +\d+", Path(f"/proc/{child}/limits").read_text())
    assert WARNING not in tracer.finish()[1]
    assert process_state(child) is None
    assert stacks() == [[FIRST, RELAY, MAIN]]


def test_a_child_that_is_killed_while_idle_is_replaced(lab):
    tracer = launch(lab)
    record_stack(tracer, "first")
    [child] = dwarf_children(tracer)
    os.kill(child, signal.SIGKILL)
    wait_until(lambda: process_state(child) == "Z")
    record_stack(tracer, "second")
    assert process_state(child) is None and len(dwarf_children(tracer)) == 1
    assert WARNING not in tracer.finish()[1]
    assert stacks() == [[FIRST, RELAY, MAIN], [SECOND, RELAY, MAIN]]


def test_a_file_that_kills_the_child_twice_is_given_up(lab):
    tracer = launch(lab, SLOW_ENTRIES)
    tracer.ask("first")
    child = None
    for _ in range(2):
        child = wait_for_busy_child(tracer, other_than=child)
        os.kill(child, signal.SIGKILL)
    tracer.wait_for_message(WARNING)
    tracer.finish()
    assert stacks() == [[FIRST, RELAY_WITHOUT_LINE, MAIN]]


def test_a_child_that_is_stopped_times_out(lab):
    tracer = launch(lab, SLOW_ENTRIES)
    tracer.ask("first")
    child = wait_for_busy_child(tracer)
    os.kill(child, signal.SIGSTOP)
    tracer.wait_for_message(WARNING)
    assert process_state(child) is None
    tracer.finish()
    assert stacks() == [[FIRST, RELAY_WITHOUT_LINE, MAIN]]


def test_a_busy_child_dies_with_the_tracer(lab):
    tracer = launch(lab, SLOW_ENTRIES)
    tracer.ask("first")
    child = lab.keep_pid(wait_for_busy_child(tracer))
    tracer.kill()
    wait_until(lambda: process_state(child) in (None, "Z"))


@costly
def test_the_symbols_of_many_files_share_a_limit(lab):
    contents = bytearray((PROGRAMS / "plugins/plugin.so").read_bytes())
    first, count = struct.unpack_from("<40xQ12xH", contents)
    headers = [first + 64 * index for index in range(count)]
    [symbols] = [at for at in headers if struct.unpack_from("<4xI", contents, at) == (2,)]
    names = headers[struct.unpack_from("<40xI", contents, symbols)[0]]
    for header in (symbols, names):
        struct.pack_into("<QQ", contents, header + 24, 1 << 20, 240 << 20)
    witness = lab.start("witness")
    for number in range(8):
        Path(f"{number}.so").write_bytes(contents)
        os.truncate(f"{number}.so", 241 << 20)
        assert witness.ask(f"map {number}.so") == "0"
    tracer = lab.attach(witness, "-X", "methods=map_as_code,count=net")
    tracer.wait_for_message(WARNING)
    assert 2 < peak_gib(tracer.pid) < 2.6
    witness.ask("hit net.2")
    assert tracer.counts()["net.read"] == 1
