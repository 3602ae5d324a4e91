from pathlib import Path

import pytest

from lanes import Bench

CLOCK_SOURCES = Path("/sys/devices/system/clocksource/clocksource0/available_clocksource")


@pytest.fixture
def bench(lab, request):
    if not {"tsc", "arch_sys_counter"} & set(CLOCK_SOURCES.read_text().split()):
        pytest.skip("this machine has no steady counter, so hits would not take the lane")
    return Bench(lab, request.param)
