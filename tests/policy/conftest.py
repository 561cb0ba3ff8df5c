import pytest

from helpers import ON_FUSE


@pytest.fixture(params=["shell", "container", "fuse", "auto"])
def place(request):
    return request.param


@pytest.fixture
def backends(request):
    return ON_FUSE if "run" in request.fixturenames and request.getfixturevalue("place") == "fuse" else None


@pytest.fixture
def run(place, ws):
    return lambda source, **options: ws.run(source, backend="container" if place == "fuse" else place, **options)


@pytest.fixture
def denials(ws):
    return lambda: {(record.op, record.target) for record in ws.audit.records() if record.outcome == "denied"}
