"""A small program whose debug information is laid out to cost hours, or all the memory there is."""

import re
from pathlib import Path

import pytest

from harness import IN_VM, ROOT, records, run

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


@pytest.mark.skipif(IN_VM, reason="it needs more memory and speed than the guest has")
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
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{tracer.pid}/status").read_text())[1]
    assert int(peak) < 2.3 * 2**20
    tracer.finish()
    stacks = [[frame["function"] for frame in hit["stack"]] for hit in records("t.tn")]
    assert [(stack[0], stack[-1]) for stack in stacks] == [("main", "[incomplete]")] * 2
