"""A workspace's tools in the shapes of OpenAI's two APIs. The `openai` package is not needed."""

from typing import Any

from workstead import Image, InvalidArgumentError, ToolResult
from workstead.integrations._tool_loop import CUT_SHORT, NOT_OURS, Call, ToolLoop, encoded, field, wrong_reply

__all__ = ["ChatTools", "ResponsesTools"]

_NOT_OUTPUT = (None, "tool_use", "function")


class ChatTools(ToolLoop):
    """For Chat Completions. `answer` takes a completion, a choice or a message, and returns messages.

    tools = ChatTools(ws)
    reply = client.chat.completions.create(model=model, messages=messages, tools=tools.schemas())
    messages += [reply.choices[0].message, *tools.answer(reply)]
    """

    def _schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {"type": "function", "function": _function(schema)}

    def _calls(self, reply: object) -> list[Call]:
        choices = field(reply, "choices") or [reply]
        if len(choices) > 1:
            raise InvalidArgumentError(f"This completion has {len(choices)} choices. Pass the one to carry out.")
        message = field(choices[0], "message") or reply
        if field(message, "role") != "assistant" or field(message, "type") == "message":
            raise wrong_reply(reply, "what `chat.completions.create` returned, or one of its choices or messages")
        calls = []
        for call in field(message, "tool_calls") or ():
            if function := field(call, "function"):
                calls.append(Call(field(call, "id"), field(function, "name"), field(function, "arguments")))
            else:
                calls.append(Call(field(call, "id"), field(field(call, "custom"), "name"), None, NOT_OURS))
        if calls and field(choices[0], "finish_reason") in ("length", "content_filter"):
            calls[-1] = calls[-1]._replace(refusal=CUT_SHORT)
        return calls

    def _answers(self, results: list[tuple[Call, ToolResult]]) -> list[Any]:
        messages: list[Any] = []
        pictures: list[dict[str, Any]] = []
        for call, result in results:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": _text(result)})
            if result.images:
                pictures.append({"type": "text", "text": f"[Output of the tool call {call.id}, not from the user]"})
                pictures += [{"type": "image_url", "image_url": {"url": _url(image)}} for image in result.images]
        # A tool's message holds only text, and nothing may come between two of them.
        return [*messages, {"role": "user", "content": pictures}] if pictures else messages


class ResponsesTools(ToolLoop):
    """For the Responses API. `answer` takes a response or its `output`, and returns input items.

    tools = ResponsesTools(ws)
    reply = client.responses.create(model=model, input=items, tools=tools.schemas())
    items += [*reply.output, *tools.answer(reply)]
    """

    def _schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        # Strict schemas have no optional arguments. The tools check their own, and tell the model what is wrong.
        return {"type": "function", **_function(schema), "strict": False}

    def _calls(self, reply: object) -> list[Call]:
        items = reply if isinstance(reply, list) else field(reply, "output")
        # Another API's blocks or calls would pass for a reply with no calls, and end the loop.
        if not isinstance(items, list) or any(field(item, "type") in _NOT_OUTPUT for item in items):
            raise wrong_reply(reply, "what `responses.create` returned, or its `output`")
        return [self._call(item) for item in items if field(item, "type") == "function_call"]

    def _call(self, item: object) -> Call:
        unfinished = field(item, "status") in ("in_progress", "incomplete")
        refusal = CUT_SHORT if unfinished else NOT_OURS if field(item, "namespace") else None
        caller = {key: value for key in ("type", "caller_id") if (value := field(field(item, "caller"), key))}
        echoed = {"caller": caller} if caller else {}
        return Call(field(item, "call_id"), field(item, "name"), field(item, "arguments"), refusal, echoed)

    def _answers(self, results: list[tuple[Call, ToolResult]]) -> list[Any]:
        return [
            {"type": "function_call_output", "call_id": call.id, "output": self._output(result), **call.echoed}
            for call, result in results
        ]

    def _output(self, result: ToolResult) -> str | list[dict[str, str]]:
        pictures = [{"type": "input_image", "image_url": _url(image)} for image in result.images]
        return [{"type": "input_text", "text": _text(result)}, *pictures] if pictures else _text(result)


def _function(schema: dict[str, Any]) -> dict[str, Any]:
    return {"name": schema["name"], "description": schema["description"], "parameters": schema["input_schema"]}


def _text(result: ToolResult) -> str:
    """Neither API has a field for failure."""
    return f"[error]\n{result.text}" if result.is_error else result.text


def _url(image: Image) -> str:
    return f"data:{image.media_type};base64,{encoded(image)}"
