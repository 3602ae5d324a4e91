import shutil
import tempfile
from pathlib import Path

import pytest

from harness import Lab


@pytest.fixture(autouse=True)
def lab(monkeypatch):
    """Each test has a folder and a runtime directory of its own, which other users can enter."""
    folder = Path(tempfile.mkdtemp(prefix="tracenote-test-")).resolve()
    folder.chmod(0o755)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TRACENOTE_RUNTIME_DIR", str(folder / "runtime"))
    made = Lab(folder)
    yield made
    made.close()
    shutil.rmtree(folder)
