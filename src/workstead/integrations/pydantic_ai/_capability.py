"""What goes on an `Agent`."""

from collections.abc import Sequence
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.workspaces import WorkspaceRef

import workstead
from workstead.integrations.pydantic_ai._backend import WorksteadBackend
from workstead.integrations.pydantic_ai._source import Source


class Workstead(AbstractCapability[Any]):
    """Gives each run's tools a workspace, as `ctx.workspace`.

    Args:
        workspace: a name, or an open workspace, which is never closed. Without it each conversation gets a new one.
        project: where new ones are made. By default `pydantic-ai`.
        options: those of `workstead.open`, or `server` and `token`.
    """

    def __init__(
        self,
        workspace: "str | workstead.Workspace | workstead.aio.Workspace | None" = None,
        *,
        project: str | None = None,
        **options: Any,
    ) -> None:
        self.id = "workstead"  # fixed, so that one given to a run replaces the agent's
        self._source = Source(workspace, project, options)

    # The base is a dataclass, and would call two of these equal whichever workspaces they stand for.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @classmethod
    def combine(cls, capabilities: Sequence[AbstractCapability[Any]]) -> AbstractCapability[Any]:
        return capabilities[-1]

    def get_workspace(self, ctx: RunContext[Any], *, ref: WorkspaceRef | None) -> WorksteadBackend | None:
        if ref is not None and not self._source.owns(ref):
            return None
        return WorksteadBackend(self._source, ref=ref)

    def close(self) -> None:
        """Close the workspaces that this opened, ending their processes. Their files stay, and a run reopens them."""
        self._source.lender.close()
