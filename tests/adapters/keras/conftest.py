import importlib.util

import pytest

from guarded_bert.adapters.keras import restores


@pytest.fixture(params=[name for name in ("keras", "tf_keras") if importlib.util.find_spec(name)])
def keras(request):
    module = importlib.import_module(request.param)
    module.utils.set_random_seed(0)
    return module


@pytest.fixture(autouse=True)
def no_earlier_restore():
    restores.pending.clear()
