"""A workspace for Pydantic AI.

agent = Agent(model, capabilities=[Workstead("acme/bug-17")])
"""

# ruff: noqa: E402
from workstead.integrations._extras import require_extra

require_extra("pydantic-ai", "pydantic_ai.workspaces")

from workstead.integrations.pydantic_ai._backend import WorksteadBackend
from workstead.integrations.pydantic_ai._capability import Workstead

__all__ = ["Workstead", "WorksteadBackend"]
