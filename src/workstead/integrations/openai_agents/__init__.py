"""A sandbox provider for the OpenAI Agents SDK.

config = RunConfig(sandbox=SandboxRunConfig(client=WorksteadSandboxClient("acme/bug-17")))
await Runner.run(SandboxAgent(name="Fixer"), "Fix the totals.", run_config=config)
"""

from importlib.util import find_spec

if find_spec("agents") is None:
    raise ImportError("This needs the OpenAI Agents SDK. Run: pip install 'workstead[openai-agents]'")

from workstead.integrations.openai_agents._client import WorksteadSandboxClient, WorksteadSandboxClientOptions
from workstead.integrations.openai_agents._session import WorksteadSandboxSessionState

__all__ = ["WorksteadSandboxClient", "WorksteadSandboxClientOptions", "WorksteadSandboxSessionState"]
