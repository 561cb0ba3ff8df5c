"""A workspace's tools in the shapes of Anthropic's Messages API. The `anthropic` package is not needed."""

from typing import Any

from workstead import ToolResult
from workstead.integrations._tool_loop import CUT_SHORT, NOT_OURS, Call, ToolLoop, encoded, field, wrong_reply

__all__ = ["MessagesTools"]

_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "refusal")


class MessagesTools(ToolLoop):
    """`answer` takes a message, and returns one user message that holds every result.

    tools = MessagesTools(ws)
    reply = client.messages.create(model=model, max_tokens=8000, messages=messages, tools=tools.schemas())
    messages += [{"role": "assistant", "content": reply.content}, *tools.answer(reply)]
    """

    def _schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {key: schema[key] for key in ("name", "description", "input_schema")}

    def _calls(self, reply: object) -> list[Call]:
        blocks = field(reply, "content")
        if field(reply, "role") != "assistant" or not isinstance(blocks, list | str) or field(reply, "tool_calls"):
            raise wrong_reply(reply, "what `messages.create` returned")
        # The input of a call that was cut off is still an object, and may be a valid one that lacks its end.
        unfinished = blocks[-1] if blocks and field(reply, "stop_reason") in _CUT_OFF else None
        return [self._call(block, block is unfinished) for block in blocks if field(block, "type") == "tool_use"]

    def _call(self, block: object, unfinished: bool) -> Call:
        toolset = field(block, "toolset_name")
        refusal = CUT_SHORT if unfinished else NOT_OURS if toolset else None
        echoed = {"toolset_name": toolset} if toolset else {}
        return Call(field(block, "id"), field(block, "name"), field(block, "input"), refusal, echoed)

    def _answers(self, results: list[tuple[Call, ToolResult]]) -> list[Any]:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": _content(result), "is_error": result.is_error}
            | dict(call.echoed)
            for call, result in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []


def _content(result: ToolResult) -> list[dict[str, Any]]:
    text = result.text if result.text.strip() else "[no output]"  # the API refuses a blank block
    sources = [{"type": "base64", "media_type": image.media_type, "data": encoded(image)} for image in result.images]
    return [{"type": "text", "text": text}, *({"type": "image", "source": source} for source in sources)]
