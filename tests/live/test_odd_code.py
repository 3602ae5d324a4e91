"""methods= on code that no compiler makes: with data in it, or laid out to cost much time."""

import platform
import resource
import struct
from pathlib import Path

import pytest

from harness import PROGRAMS, light_form, run, tracenote

pytestmark = pytest.mark.kernel_way

ONLY_X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is x86-64 assembly")


@pytest.mark.parametrize("name", light_form(["calls", "calls-split"]))
def test_data_that_only_other_code_reads_is_never_probed(name):
    program, commands = PROGRAMS / "calls" / name, "borrows_data 0\ncomputed 0\n"
    options = "methods={shape_lends_data,shape_computed},count=mt"
    result = tracenote("run", "-X", options, program, input=commands)
    assert result.stdout == run(program, input=commands).stdout
    assert "shape_lends_data is left out, as some of its bytes may be data" in result.stderr
    assert "2 hits" in result.stderr


def build(body, rest=""):
    """A program that only calls the function `odd`."""
    source = f"""
        .globl main
        main: xor %eax, %eax; jmp odd
        .type odd, @function
        odd: test %eax, %eax
        {body}
        .size odd, . - odd
        {rest}
        .section .note.GNU-stack, "", @progbits
    """
    run("gcc", "-xassembler", "-o", "odd", "-", input=source)
    return bytearray(Path("odd").read_bytes())


def add_sections(image, count):
    """Moves the section headers to the end, and adds that many empty ones."""
    [start], [own] = struct.unpack_from("<Q", image, 40), struct.unpack_from("<H", image, 60)
    headers = image[start : start + own * 64] + bytes(count * 64)
    struct.pack_into("<Q", image, 40, len(image))
    struct.pack_into("<H", image, 60, own + count)
    Path("odd").write_bytes(image + headers)


def trace_in_little_time():
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    return tracenote("run", "-X", "methods=odd,count=mt", "./odd", preexec_fn=cap).stderr


@ONLY_X86
@pytest.mark.heavy
def test_many_jumps_among_many_sections():
    jumps = ".rept 20000; jz 1f; jmp elsewhere; 1:; .endr; jrcxz 2f; 2: lretq"
    add_sections(build(f"jnz 3f; ret; 3: {jumps}", "elsewhere: ret"), 60000)
    assert "odd is left out, as the kernel cannot probe" in trace_in_little_time()


@ONLY_X86
@pytest.mark.heavy
def test_many_references_past_much_padding():
    build(".rept 2000; lea 1f(%rip), %rcx; .endr; .fill 100000, 1, 0x90; 1: ret")
    assert "odd is left out, as some of its bytes may be data" in trace_in_little_time()
