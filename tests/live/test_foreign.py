"""Code for another architecture, as an emulator maps it, is listed but never attached."""

import platform
import struct
import sys

import pytest

from harness import assert_one_line_error, needs_host_tools, run, tracenote

pytestmark = pytest.mark.kernel_way
OTHER, MACHINE, NOP = (
    ("arm64", 183, ".4byte 0xd503201f")
    if platform.machine() == "x86_64"
    else ("x86-64", 62, ".4byte 0x90909090")
)
SOURCE = f"""
    .globl work
    .type work, %function
    work: {NOP}
    .size work, 4
    .pushsection .note.stapsdt, "", "note"
    .4byte 8, 3f - 2f, 3
    .asciz "stapsdt"
    2: .8byte work, 0, 0
    .asciz "guest", "work", ""
    3: .balign 4
    .section .note.GNU-stack, "", "progbits"
"""
EMULATOR = """import mmap, sys
file = open(sys.argv[1], "rb")
code = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
while True:
    print(code[:] == open(sys.argv[1], "rb").read(), flush=True)
    input()
"""


@pytest.fixture
def foreign(lab):
    path = lab.folder / "guest"
    run("gcc", "-nostdlib", "-static", "-e", "work", "-o", path, "-xassembler", "-", input=SOURCE)
    content = bytearray(path.read_bytes())
    struct.pack_into("<H", content, 18, MACHINE)
    path.write_bytes(content)
    return path


@needs_host_tools
def test_a_mapped_file_is_left_alone(lab, foreign):
    process = lab.start(sys.executable, "-c", EMULATOR, foreign)
    tracer = lab.attach(process, "-X", "count=guest,methods=calloc,count=mt")
    assert process.ask("") == "True"
    assert any(f"is built for {OTHER}" in line for line in tracer.warnings)


@pytest.mark.heavy
def test_a_named_file_is_refused_but_can_be_listed(foreign):
    assert_one_line_error(tracenote("attach", "--exe", foreign, status=1), OTHER)
    assert "work" in tracenote("list", foreign).stdout
    for probe in (f"usdt:{foreign}:guest:work", f"uprobe:{foreign}:work"):
        script = probe + " { } BEGIN { exit(); }"
        assert f"is built for {OTHER}" in tracenote("query", "-e", script, status=1).stderr
        assert "work" in tracenote("query", "-l", probe).stdout
