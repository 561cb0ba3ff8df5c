import pytest


@pytest.fixture
def log(home):
    return home / "audit/acme/test.jsonl"


@pytest.fixture
def recorder(ws):
    return ws._ledger.recorder
