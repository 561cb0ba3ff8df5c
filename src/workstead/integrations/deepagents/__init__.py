"""A sandbox for LangChain's Deep Agents.

agent = create_deep_agent(model, backend=WorksteadSandbox("acme/bug-17"))
"""

# ruff: noqa: E402
from workstead.integrations._extras import require_extra

require_extra("deepagents", "deepagents.backends.protocol")

from workstead.integrations.deepagents._sandbox import WorksteadSandbox

__all__ = ["WorksteadSandbox"]
