from functools import partial

import pytest


@pytest.fixture
def python(ws):
    return partial(ws.run, backend="python", timeout=60)
