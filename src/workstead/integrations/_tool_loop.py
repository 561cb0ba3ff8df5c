"""What the adapters for a model maker's own SDK share: all but the shapes."""

import base64
import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from workstead import Image, InvalidArgumentError, ToolResult, Workspace, aio
from workstead.aio._bridge import in_thread
from workstead.integrations._place import Place

Answered = Mapping[str, str | ToolResult]

CUT_SHORT = "This call was not carried out, because your reply was cut off before it was complete. Send a shorter one."
NOT_OURS = "This call was not carried out, because the application has no such tool."


class Call(NamedTuple):
    id: str
    name: str
    arguments: Any
    refusal: str | None = None  # why it must not be carried out
    echoed: Mapping[str, Any] = {}  # fields that the API wants back with the result


class ToolLoop(ABC):
    def __init__(self, workspace: Workspace | aio.Workspace | str, *, read_only: bool = False, **options: Any) -> None:
        """`workspace` is an open one, which is left open, or a name.

        A name takes the options of `workstead.open`, or `server` and `token`.
        """
        self._opened: Workspace | None = None
        if isinstance(workspace, str):
            workspace = self._opened = Place(options).open(workspace)
        elif not hasattr(workspace, "tools"):
            raise InvalidArgumentError(f"Pass an open workspace or a workspace's name, not {workspace!r:.80}.")
        elif options:
            raise InvalidArgumentError(f"{min(options)} is for a workspace given by name. This one is already open.")
        self.workspace = workspace
        self._tools: Any = workspace.tools.read_only() if read_only else workspace.tools
        self._is_async = inspect.iscoroutinefunction(self._tools.call)

    def schemas(self) -> list[Any]:
        """The value of a request's `tools`."""
        return [self._schema(schema) for schema in self._tools.schemas()]

    def answer(self, reply: object, *, answered: Answered | None = None) -> list[Any]:
        """Carry out a reply's calls in order, and return what follows it in the conversation: nothing if it has none.

        `answered` holds, by call id, the results of calls that you carried out yourself, such as to your own tools.
        """
        if self._is_async:
            raise InvalidArgumentError("This is an asyncio workspace. Use `await tools.answer_async(reply)`.")
        calls = self._settled(reply, answered or {})
        return self._answers([(call, known or self._tools.call(call.name, call.arguments)) for call, known in calls])

    async def answer_async(self, reply: object, *, answered: Answered | None = None) -> list[Any]:
        """`answer`, for asyncio and either kind of workspace. Cancelling it kills the command."""
        tools = self._tools if self._is_async else aio.Tools(self._tools)
        calls = self._settled(reply, answered or {})
        return self._answers([(call, known or await tools.call(call.name, call.arguments)) for call, known in calls])

    def close(self) -> None:
        """Close the workspace, if it was given by name."""
        if self._opened is not None:
            self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await in_thread(self.close)

    def _settled(self, reply: object, answered: Answered) -> list[tuple[Call, ToolResult | None]]:
        """Each call, with its result if that needs no work. Bad input is refused before any call is carried out."""
        calls = self._calls(reply)
        if not all(isinstance(call.id, str) and isinstance(call.name, str) for call in calls):
            raise InvalidArgumentError("A call in this reply lacks its id or name. Pass a whole reply, not a piece.")
        if strangers := answered.keys() - {call.id for call in calls}:
            raise InvalidArgumentError(
                f"This reply has no call {strangers.pop()!r}. The keys of answered are call ids."
            )
        results = {call.id: ToolResult(call.refusal, is_error=True) for call in calls if call.refusal}
        for id, result in answered.items():
            if not isinstance(result, str | ToolResult):
                raise InvalidArgumentError(f"The answer to {id!r} must be text or a ToolResult, not {result!r:.80}.")
            results[id] = ToolResult(result) if isinstance(result, str) else result
        return [(call, results.get(call.id)) for call in calls]

    @abstractmethod
    def _schema(self, schema: dict[str, Any]) -> dict[str, Any]: ...

    @abstractmethod
    def _calls(self, reply: object) -> list[Call]: ...

    @abstractmethod
    def _answers(self, results: list[tuple[Call, ToolResult]]) -> list[Any]: ...


def field(holder: object, name: str) -> Any:
    """From an SDK's object or from plain JSON alike."""
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def encoded(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def wrong_reply(reply: object, wanted: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"This {type(reply).__name__} is not a reply that can be answered here. Pass {wanted}.")
