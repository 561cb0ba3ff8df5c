import pytest
import pytest_asyncio
from agents import set_tracing_disabled

from workstead.integrations.openai_agents import WorksteadSandboxClient


@pytest.fixture(autouse=True)
def _contained(tmp_path, monkeypatch):
    set_tracing_disabled(True)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))  # where the Runner keeps snapshots
    monkeypatch.chdir(tmp_path)


@pytest_asyncio.fixture
async def session(ws):
    async with await WorksteadSandboxClient(ws).create() as started:
        yield started
