"""Small ELF files that are laid out to cost much time or memory."""

import platform
import struct
from pathlib import Path

import pytest

from harness import assert_one_line_error, capped, json_lines, run


def note(owner, kind, body):
    return f"""
        .pushsection .note.{owner}, "", "note"
        .4byte {len(owner) + 1}, 3f - 2f, {kind}
        .asciz "{owner}"
        .balign 4
        2: {body}
        3: .balign 4
        .popsection
    """


def own_note(kind, body):
    return note("tracenote", kind, f'.4byte 1, 0, 0; .asciz "a", "b"; {body}')


def sites(count, operands="", own_type=None):
    usdt = note("stapsdt", 3, f'.8byte 1b, 0, 0; .asciz "a", "b", "{operands}"')
    own = own_note(0x746E01, f".8byte 1b; .4byte -1; .byte {own_type}, 3, 0")
    return f".text\n.rept {count}\n1: nop\n{usdt}{'' if own_type is None else own}\n.endr\n"


def literal(length):
    return f".byte 34; .fill {length}, 1, 120; .byte 34, 0"


def text_note(template=literal(1), file=".byte 0", container=".byte 0", source=".byte 0"):
    return own_note(0x746E02, f"{template}; .byte 0; {file}; {container}; {source}")


def build(source):
    run("gcc", "-shared", "-nostdlib", "-xassembler", "-o", "a.so", "-", input=source)
    return "a.so"


@pytest.mark.parametrize(
    "shared",
    [
        text_note(file=literal(16000)),
        text_note(source=literal(1 << 20)),
        text_note() + own_note(0x746E04, f".8byte 1; .4byte 0; {literal(16000)}"),
    ],
    ids=["file", "source", "unit"],
)
def test_a_note_counts_once_for_each_site_that_uses_it(shared):
    result = capped("list", build(shared + sites(10000, own_type=9)), status=1)
    assert_one_line_error(result, "a.so", "64 MiB")


def test_source_text_with_millions_of_commas():
    library = build(text_note(source=".fill 5000000, 1, 44; .byte 0") + sites(1, own_type=0))
    assert len(json_lines(capped("list", "--json", library, status=0).stdout)) == 1


def test_a_long_file_and_container_are_cut():
    library = build(text_note(file=literal(20000), container=literal(300)) + sites(1, own_type=0))
    [site] = json_lines(capped("list", "--json", library, status=0).stdout)[0]["sites"]
    assert (site["file"], site["container"]) == ("x" * 4096, "x" * 256)


def test_a_very_long_template_is_not_called_damaged():
    library = build(text_note(literal(20000)) + sites(1, own_type=0))
    assert "over 4096 bytes" in capped("list", library, status=1).stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 operands name these")
def test_many_operands_among_many_thread_locals():
    variables = '.macro variable\nv\\@: .byte 0\n.endm\n.section .tbss, "awT", %nobits\n'
    variables += ".rept 60000\nvariable\n.endr\n"
    library = build(variables + sites(6000, "1@v7@dtpoff(%rax) " * 12))
    capped("list", library, "a.0", status=0)


def test_symbol_names_with_no_end():
    symbols = ".macro symbol\ns\\@: nop\n.endm\n.rept 60000\nsymbol\n.endr\n"
    operand = "1@s7(%rip)" if platform.machine() == "x86_64" else "1@[x0, :lo12:s7]"
    image = bytearray(Path(build(symbols + sites(1, operand))).read_bytes())
    # The linker puts .strtab last but one. Make it run on into 32 MiB with no NUL.
    [headers], [count] = struct.unpack_from("<Q", image, 40), struct.unpack_from("<H", image, 60)
    place = headers + (count - 2) * 64 + 24
    [start] = struct.unpack_from("<Q", image, place)
    assert b"\0s7\0" in image[start:]
    image += b"x" * (32 << 20)
    struct.pack_into("<Q", image, place + 8, len(image) - start)
    Path("a.so").write_bytes(image)
    capped("list", "a.so", status=0)
