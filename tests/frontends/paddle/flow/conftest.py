import pytest


@pytest.fixture(params=["reference", "native"])
def engine(request):
    return request.param
