"""A workspace for Pydantic AI.

agent = Agent(model, capabilities=[Workstead("acme/bug-17")])
"""

import importlib.util

if importlib.util.find_spec("pydantic_ai") is None:
    raise ImportError("This needs Pydantic AI. Install it with: pip install 'workstead[pydantic-ai]'")

from workstead.integrations.pydantic_ai._backend import WorksteadBackend
from workstead.integrations.pydantic_ai._capability import Workstead

__all__ = ["Workstead", "WorksteadBackend"]
