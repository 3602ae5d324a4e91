import pytest

from lanes import Bench


@pytest.fixture
def bench(lab, request):
    return Bench(lab, request.param)
