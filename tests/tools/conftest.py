import pytest


@pytest.fixture
def ok(ws):
    """Make a call that must succeed, and give its text."""

    def call(name, **arguments):
        result = ws.tools.call(name, arguments)
        assert not result.is_error, result.text
        return result.text

    return call


@pytest.fixture
def failed(ws):
    """Make a call that must fail, and give its text."""

    def call(name, **arguments):
        result = ws.tools.call(name, arguments)
        assert result.is_error, result.text
        return result.text

    return call
