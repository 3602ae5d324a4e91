import inspect
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import Lab, Stalled, run, wait_until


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


def pytest_pyfunc_call(pyfuncitem):
    """Runs a test, and again if what it `assume`s did not hold. A failed assertion is never repeated."""
    fixtures, lab = pyfuncitem.funcargs, pyfuncitem.funcargs["lab"]
    arguments = {name: fixtures[name] for name in inspect.signature(pyfuncitem.obj).parameters if name in fixtures}
    files_of_fixtures = set(lab.folder.iterdir())

    def ran_without_a_stall():
        try:
            pyfuncitem.obj(**arguments)
        except Stalled:
            lab.close()
            run("rm", "-rf", *set(lab.folder.iterdir()) - files_of_fixtures)
            return False
        return True

    return wait_until(ran_without_a_stall)
