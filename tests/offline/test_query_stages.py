"""Each stage of the query compiler prints what tests/golden holds. `make golden` rewrites that."""

from pathlib import Path

import pytest

from golden.cases import FILES, read_cases
from harness import BUILD


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_stages(path: Path) -> None:
    cases = read_cases(path)
    assert cases
    for case in cases:
        assert case.expected, f"{case.heading}: names no stage"
        for stage, expected in case.expected.items():
            printed = case.run(BUILD / "tests/golden/stages", stage)
            assert printed == expected, f"{case.heading}: {stage}"
