import importlib.util

import pytest


@pytest.fixture(params=[name for name in ("keras", "tf_keras") if importlib.util.find_spec(name)])
def keras(request):
    module = importlib.import_module(request.param)
    module.utils.set_random_seed(0)
    return module
