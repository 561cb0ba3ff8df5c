import pytest

import workstead

pytest.register_assert_rewrite("workstead.testing")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKSTEAD_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def backends():
    """Parametrize this to give `ws` others than those installed."""


@pytest.fixture
def ws(backends):
    with workstead.open("acme/test", backends=backends) as workspace:
        yield workspace
