import asyncio
import subprocess
import sys
from collections.abc import Iterator

import anthropic
import openai
import pytest
from anthropic.types import Message, MessageParam, ToolParam
from openai.types.chat import ChatCompletion, ChatCompletionFunctionToolParam, ChatCompletionMessageParam
from openai.types.responses import FunctionToolParam, Response
from openai.types.responses.response_input_param import FunctionCallOutput
from pydantic import TypeAdapter

import workstead
from helpers import eventually
from workstead import InvalidArgumentError, ToolResult, aio
from workstead.integrations.anthropic import MessagesTools
from workstead.integrations.openai import ChatTools, ResponsesTools

from . import scripted_api, triage
from .scripted_api import ScriptedApi
from .tool_calls import PNG, PNG_TEXT, TRIAGE, sleeping


class Chat:
    tools, reply = ChatTools, staticmethod(scripted_api.completion)
    reply_type, schema_type, answer_type = ChatCompletion, ChatCompletionFunctionToolParam, ChatCompletionMessageParam

    def client(self, url, is_async=False):
        return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{url}/v1", api_key="none", max_retries=0)

    def ask(self, client, conversation, schemas):
        return client.chat.completions.create(model="scripted", messages=conversation, tools=schemas)

    def said(self, reply):
        return [reply.choices[0].message]

    def results(self, conversation):
        return {item["tool_call_id"]: item["content"] for item in conversation if item["role"] == "tool"}

    def cut_off(self, reply):
        reply["choices"][0]["finish_reason"] = "length"


class Responses(Chat):
    tools, reply = ResponsesTools, staticmethod(scripted_api.response)
    reply_type, schema_type, answer_type = Response, FunctionToolParam, FunctionCallOutput

    def ask(self, client, conversation, schemas):
        return client.responses.create(model="scripted", input=conversation, tools=schemas)

    def said(self, reply):
        return reply.output

    def results(self, conversation):
        return {item["call_id"]: item["output"] for item in conversation if "output" in item}

    def cut_off(self, reply):
        reply["output"][-1]["status"] = "incomplete"


class Messages:
    tools, reply = MessagesTools, staticmethod(scripted_api.message)
    reply_type, schema_type, answer_type = Message, ToolParam, MessageParam

    def client(self, url, is_async=False):
        kind = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        return kind(base_url=url, api_key="none", max_retries=0)

    def ask(self, client, conversation, schemas):
        return client.messages.create(model="scripted", max_tokens=100, messages=conversation, tools=schemas)

    def said(self, reply):
        return [{"role": "assistant", "content": reply.content}]

    def results(self, conversation):
        blocks = [block for item in conversation for block in item["content"] if "tool_use_id" in block]
        return {block["tool_use_id"]: "[error]\n" * block["is_error"] + block["content"][0]["text"] for block in blocks}

    def cut_off(self, reply):
        reply["stop_reason"] = "max_tokens"


@pytest.fixture(params=[Chat, Responses, Messages])
def api(request):
    return request.param()


def require_shape(kind, values):
    """Validation drops unknown keys, and checks an `Iterable` only as it is read."""

    def read(value):
        if isinstance(value, dict):
            return {key: read(item) for key, item in value.items()}
        return [read(item) for item in value] if isinstance(value, list | Iterator) else value

    adapter = TypeAdapter(kind)
    assert values
    assert [read(adapter.validate_python(value)) for value in values] == values


def reply_of(api, *calls):
    return api.reply_type.model_validate(api.reply([(f"id{n}", *call) for n, call in enumerate(calls)]))


def test_the_sdks_loop_completes_the_triage_task(api, ws, tmp_path):
    triage.prepare(ws, tmp_path)
    tools, conversation = api.tools(ws), [{"role": "user", "content": "Fix the bug."}]
    with ScriptedApi([TRIAGE[:2], *([call] for call in TRIAGE[2:])]) as server, api.client(server.url) as client:
        while answers := tools.answer(reply := api.ask(client, conversation, tools.schemas())):
            require_shape(api.answer_type, answers)
            conversation += [*api.said(reply), *answers]
    last = server.requests[-1]
    shown = list(api.results(last.get("messages") or last["input"]).values())
    triage.check(ws, shown)
    assert [text.startswith("[error]") for text in shown] == [False, False, True, False, False, False]
    require_shape(api.schema_type, last["tools"])


def test_the_sdks_async_loop_completes_it_on_an_aio_workspace(api, ws, tmp_path):
    async def loop(url):
        async with aio.open(ws.name) as workspace, api.client(url, is_async=True) as client:
            tools, conversation = api.tools(workspace), [{"role": "user", "content": "Fix the bug."}]
            with pytest.raises(InvalidArgumentError, match="answer_async"):
                tools.answer(reply_of(api))
            while answers := await tools.answer_async(reply := await api.ask(client, conversation, tools.schemas())):
                conversation += [*api.said(reply), *answers]

    triage.prepare(ws, tmp_path)
    with ScriptedApi([[call] for call in TRIAGE]) as server:
        asyncio.run(loop(server.url))
    last = server.requests[-1]
    triage.check(ws, list(api.results(last.get("messages") or last["input"]).values()))


def test_images_reach_the_model_and_file_work_starts_no_container(api, ws):
    ws.fs.write_bytes("dot.png", PNG)
    answers = api.tools(ws).answer(reply_of(api, ("read", {"path": "dot.png"}), ("exec", {"command": "ls"})))
    require_shape(api.answer_type, answers)
    url = f"data:image/png;base64,{PNG_TEXT}"
    if api.tools is ChatTools:
        assert [answer["role"] for answer in answers] == ["tool", "tool", "user"]
        assert answers[2]["content"][1]["image_url"] == {"url": url}
    elif api.tools is ResponsesTools:
        assert answers[0]["output"][1] == {"type": "input_image", "image_url": url}
    else:
        source = answers[0]["content"][0]["content"][1]["source"]
        assert source == {"type": "base64", "media_type": "image/png", "data": PNG_TEXT}
    assert ws.usage().container_seconds == 0


def test_a_call_that_was_cut_off_is_not_carried_out(api, ws):
    reply = api.reply([(name, "write", {"path": name, "content": "hal"}) for name in ("whole", "cut")])
    api.cut_off(reply)
    results = api.results(api.tools(ws).answer(reply))
    assert results["cut"].startswith("[error]") and "cut off" in results["cut"]
    assert ws.fs.listdir() == ["whole"]


def test_the_applications_own_results_take_their_place_among_the_rest(api, ws):
    reply = reply_of(api, ("weather", {}), ("write", {"path": "a", "content": ""}), ("unheard_of", {}))
    answers = api.tools(ws).answer(reply, answered={"id0": "Rain.", "id1": ToolResult("Not allowed.", is_error=True)})
    require_shape(api.answer_type, answers)
    rain, denied, unknown = api.results(answers).values()
    assert (rain, denied) == ("Rain.", "[error]\nNot allowed.")
    assert unknown.startswith("[error]\nThere is no tool 'unheard_of'")
    for wrong, message in [({"weather": "Rain."}, "call ids"), ({"id0": 7}, "must be text")]:
        with pytest.raises(InvalidArgumentError, match=message):
            api.tools(ws).answer(reply, answered=wrong)
    assert ws.fs.listdir() == []


def test_a_namesake_in_another_set_of_tools_is_not_taken_for_ours(api, ws):
    ws.fs.write_text("a", "")
    reply = api.reply([("id", "delete", {"path": "a"})])
    if api.tools is ChatTools:
        custom = {"id": "id", "type": "custom", "custom": {"name": "delete", "input": '{"path": "a"}'}}
        reply["choices"][0]["message"]["tool_calls"] = [custom]
    elif api.tools is ResponsesTools:
        reply["output"][0] |= {"namespace": "crm", "caller": {"type": "program", "caller_id": "p"}}
    else:
        reply["content"][0]["toolset_name"] = "crm"
    answers = api.tools(ws).answer(api.reply_type.model_validate(reply))
    require_shape(api.answer_type, answers)
    assert "no such tool" in api.results(answers)["id"]
    assert ws.fs.exists("a")


def test_another_apis_reply_is_refused_and_not_taken_for_the_end(api, ws):
    others = [reply_of(other, ("ls", {})) for other in (Chat, Responses, Messages) if other is not type(api)]
    for wrong in [*others, None, "Done.", {"choices": [{"delta": {"role": "assistant"}}]}]:
        with pytest.raises(InvalidArgumentError, match="not a reply"):
            api.tools(ws).answer(wrong)


def test_one_of_several_choices_must_be_chosen(ws):
    reply = reply_of(Chat, ("ls", {}))
    reply.choices *= 2
    with pytest.raises(InvalidArgumentError, match="2 choices"):
        ChatTools(ws).answer(reply)
    assert ChatTools(ws).answer(reply.choices[0]) == ChatTools(ws).answer(reply.choices[0].message) != []


def test_read_only_offers_and_accepts_only_reading(api, ws):
    tools = api.tools(ws, read_only=True)
    assert [schema.get("function", schema)["name"] for schema in tools.schemas()] == ["read", "ls", "find", "grep"]
    assert api.results(tools.answer(reply_of(api, TRIAGE[0])))["id0"].startswith("[error]")
    assert ws.fs.listdir() == []


def test_only_a_workspace_given_by_name_is_closed(ws):
    with ChatTools("acme/named", actor="bot") as tools, ChatTools(ws):
        tools.answer(reply_of(Chat, TRIAGE[0]))
        assert tools.workspace.history.steps()[-1].actor == "bot"
    workstead.Home().delete("acme/named")  # refused while it is open
    assert ws.fs.listdir() == []
    for wrong, options in [(ws, {"actor": "bot"}), (ws.tools, {}), ("acme/named", {"acter": "bot"})]:
        with pytest.raises(InvalidArgumentError):
            ChatTools(wrong, **options)


def test_cancelling_kills_the_command_and_leaves_later_calls_undone(ws):
    async def job():
        reply = reply_of(Messages, ("exec", {"command": "sleep 1011"}), TRIAGE[0])
        task = asyncio.create_task(MessagesTools(ws).answer_async(reply))
        await asyncio.to_thread(eventually, lambda: sleeping(1011))
        task.cancel()
        await asyncio.to_thread(eventually, lambda: not sleeping(1011))

    asyncio.run(job())
    assert ws.fs.listdir() == []


def test_neither_sdk_is_imported():
    program = "import sys, workstead.integrations.openai, workstead.integrations.anthropic; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"openai", "anthropic", "pydantic"} & set(modules)


def test_another_apis_list_of_calls_does_not_pass_for_an_output_with_none(ws):
    calls = [("id", "ls", {})]
    choices = scripted_api.completion(calls)["choices"]
    blocks = [{"type": "tool_use", "id": "id", "name": "ls", "input": {}}]
    for wrong in (choices, choices[0]["message"]["tool_calls"], blocks):
        with pytest.raises(InvalidArgumentError, match="not a reply"):
            ResponsesTools(ws).answer(wrong)
