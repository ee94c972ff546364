import pytest

from guarded_bert.runtime.process import Process


@pytest.fixture
def process():
    process = Process()
    yield process
    process.close()
