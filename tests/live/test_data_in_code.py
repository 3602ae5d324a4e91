"""Data that a function keeps among its instructions, and that only other code reads."""

import pytest

from harness import PROGRAMS, run, tracenote


@pytest.mark.parametrize("name", ["calls", "calls-split"])
def test_it_is_never_probed(name):
    program, commands = PROGRAMS / "calls" / name, "borrows_data 0\ncomputed 0\n"
    options = "methods={shape_lends_data,shape_computed},count=mt"
    result = tracenote("run", "-X", options, program, input=commands)
    assert result.stdout == run(program, input=commands).stdout
    assert "shape_lends_data is left out, as some of its bytes may be data" in result.stderr
    assert "2 hits" in result.stderr
