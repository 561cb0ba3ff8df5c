"""A sandbox for LangChain's Deep Agents.

agent = create_deep_agent(model, backend=WorksteadSandbox("acme/bug-17"))
"""

import importlib.util

if importlib.util.find_spec("deepagents") is None:
    raise ImportError("This needs Deep Agents. Install it with: pip install 'workstead[deepagents]'")

from workstead.integrations.deepagents._sandbox import WorksteadSandbox

__all__ = ["WorksteadSandbox"]
