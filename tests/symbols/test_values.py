"""Lengths of strings, sizes and casts in a query."""

import pytest

from harness import light_form, needs_host_tools, tracenote
from shipped import build, query, record

SAYS = """#include <string.h>
#include <tracenote.h>
char text[2000];
KEPT void say(const char *line, long length) { TN_EVENT(app, say, "%s %ld", line, length); }
int main(void) { say(memset(text, 'x', LENGTH), 200); return 0; }
"""


@needs_host_tools
@pytest.mark.parametrize(
    "case",
    light_form([
        (299, "str(arg0, 150)", 150, False),
        (299, "str(arg0, arg1)", 200, False),
        (1999, "str(arg0, arg1 * 5)", 512, True),
        (1999, "str(arg0, 5000)", 1024, True),
        (299, "buf(arg0, 150)", 150, False),
        (1999, "buf(arg0, arg1 * 5)", 512, True),
        (64, "str(arg0)", 63, True),
        (63, "str(arg0)", 63, False),
    ]),
    ids=str,
)
def test_a_length_is_honoured_and_other_cuts_are_counted(case):
    length, call, got, is_cut = case
    build(SAYS, f"-DLENGTH={length}")
    script = f"usdt:app:say {{ print({call}); }}"
    record("maximal=app,maxstringlength=4096")
    for result in (query(script), tracenote("query", "-q", "-r", "t.tn", "-e", script)):
        assert result.stdout.strip() == "x" * got
        assert ("1 strings were cut" in result.stderr) == is_cut and bool(result.stderr) == is_cut


@pytest.mark.heavy
@pytest.mark.parametrize(
    "expression, printed",
    [
        ("str($1 + 1)", "ello"),
        ("str(2 + $1, 2)", "ll"),
        ("(sizeof(((int8)1, (int32)2)), sizeof(((int8)1, (int8)2)), sizeof(((int16)1, (2, (int8)3))))", "(8, 2, 24)"),
        ("(uint8[4])(uint32)0x04030201", "[1,2,3,4]"),
        ("((int16[])-2)[0]", "-2"),
        ("(int16)(uint8[2])(int16)-2", "-2"),
        ('(uint8[])"ab"', "[97,98,0]"),
        ("(uint16[2])(uint8[4])(int32)0x20001", "[1,2]"),
    ],
)
def test_values_in_the_tracer_and_in_the_kernel(expression, printed):
    build(SAYS, "-DLENGTH=1")
    assert query(f"BEGIN, uprobe:say {{ print({expression}); }}", "./prog", "hello").lines == [printed] * 2
