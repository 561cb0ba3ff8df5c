import pytest


@pytest.fixture(params=["shell", "container", "auto"])
def run(request, ws):
    return lambda source, **options: ws.run(source, backend=request.param, **options)


@pytest.fixture
def denials(ws):
    return lambda: {(record.op, record.target) for record in ws.audit.records() if record.outcome == "denied"}
