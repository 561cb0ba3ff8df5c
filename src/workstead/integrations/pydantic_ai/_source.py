"""Which workspace a backend gets: the one that was given, the one that a ref names, or a new one."""

import uuid
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from pydantic_ai.workspaces import WorkspaceRef

import workstead
from workstead._errors import InvalidArgumentError
from workstead._home.names import Name, is_valid_part
from workstead.integrations._lender import Lender, borrowed
from workstead.integrations._place import Place

PROVIDER = "workstead"
# Pydantic AI never says that a conversation is over, and closing a workspace ends its background processes.
_LINGER = 15 * 60


class Source:
    def __init__(self, workspace: Any, project: str | None, options: dict[str, Any]) -> None:
        if workspace is not None and project is not None:
            raise InvalidArgumentError("Give a workspace, or a project to make new ones in, but not both.")
        self._project = "pydantic-ai" if project is None else project
        if not is_valid_part(self._project):
            raise InvalidArgumentError(f"{project!r} is not a project's name. Give one such as 'acme'.")
        self.given = None if workspace is None or isinstance(workspace, str) else borrowed(workspace, options)
        self._name = self.given.name if self.given else None if workspace is None else str(Name.parse(workspace))
        self.lender = Lender(Place(options), _LINGER)

    def name_for_a_new_run(self) -> str:
        return self._name or f"{self._project}/{uuid.uuid4().hex}"

    def owns(self, ref: WorkspaceRef) -> bool:
        """A ref can come from message history, so it never leads out of what the application chose."""
        project, _, name = ref.id.partition("/")
        ours = ref.id == self._name if self._name else project == self._project and is_valid_part(name)
        return ref.provider == PROVIDER and ours

    def lend(self, name: str, *, create: bool) -> AbstractContextManager[workstead.Workspace]:
        return nullcontext(self.given) if self.given else self.lender.lend(name, create=create)
