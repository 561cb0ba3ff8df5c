import pytest


@pytest.fixture
def cell(ws):
    return lambda source, **options: ws.run(source, **{"backend": "kernel", "timeout": 60, **options})


@pytest.fixture
def start(ws):
    """Returns once the cell has printed something."""

    def started(source, **options):
        run = ws.runtime.exec(source, backend="kernel", **options)
        next(iter(run))
        return run

    return started
