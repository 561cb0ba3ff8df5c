"""A sandbox provider for the OpenAI Agents SDK.

config = RunConfig(sandbox=SandboxRunConfig(client=WorksteadSandboxClient("acme/bug-17")))
await Runner.run(SandboxAgent(name="Fixer"), "Fix the totals.", run_config=config)
"""

# ruff: noqa: E402
from workstead.integrations._extras import require_extra

require_extra("openai-agents", "agents.sandbox")

from workstead.integrations.openai_agents._client import WorksteadSandboxClient, WorksteadSandboxClientOptions
from workstead.integrations.openai_agents._session import WorksteadSandboxSessionState

__all__ = ["WorksteadSandboxClient", "WorksteadSandboxClientOptions", "WorksteadSandboxSessionState"]
