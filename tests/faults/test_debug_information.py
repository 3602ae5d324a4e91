"""Small files whose symbols or debug information would cost hours, or all the memory there is."""

import os
import re
import struct
from pathlib import Path

import pytest

from harness import IN_VM, PROGRAMS, ROOT, records, run

PROGRAM = """
#include <stdio.h>
#include <tracenote.h>

int main(void)
{
    asm(CALL_FRAME);
    for (int round = 0; round < 2; round++) {
        TN_EVENT(costly, hit, "%d", round);
        puts("fired");
        fflush(stdout);
    }
    return getchar() != EOF;
}
"""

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
    .byte 1; .8byte main; .4byte 4096
    .fill 1 << 20, 1, 2
    .byte 0
    2:
"""

# Each of these one-byte instructions copies the rules for 30,000 registers.
HUNGRY_FRAME = r".cfi_undefined 30000\n.rept 100000\n.cfi_escape 0x0a\n.endr"


pytestmark = pytest.mark.skipif(IN_VM, reason="it needs more memory and speed than the guest has")


def peak_gib(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 2**20


@pytest.mark.parametrize(
    "entries, call_frame", [(SLOW_ENTRIES, ""), ("", HUNGRY_FRAME)], ids=["time", "memory"]
)
def test_a_file_that_costs_too_much_gives_only_names(lab, entries, call_frame):
    Path("costly.c").write_text(PROGRAM)
    Path("entries.s").write_text(entries + '\n.section .note.GNU-stack, ""\n')
    flags = [f"-I{ROOT}/include", f'-DCALL_FRAME="{call_frame}"']
    run("gcc", *flags, "costly.c", "entries.s", "-o", "costly")
    options = "maximal=costly,trigger=tpnid{costly.hit,stacktrace}"
    tracer = lab.launch(
        "-o", "t.tn", "-X", options, "./costly", prefix=["prlimit", "--as=8000000000"]
    )
    tracer.line()
    tracer.snap()
    assert peak_gib(tracer.pid) < 2.3
    assert "cost too much to read" in tracer.finish()[1]
    stacks = [[frame["function"] for frame in hit["stack"]] for hit in records("t.tn")]
    assert [(stack[0], stack[-1]) for stack in stacks] == [("main", "[incomplete]")] * 2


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
    tracer.wait_for_message("cost too much to read")
    assert 2 < peak_gib(tracer.pid) < 2.6
    witness.ask("hit net.2")
    assert tracer.counts()["net.read"] == 1
