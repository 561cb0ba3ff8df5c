import json

import pytest

import workstead
from workstead.backends import Container, Shell

READERS = ["read", "ls", "find", "grep"]


def names(schemas):
    return [schema["name"] for schema in schemas]


def exec_of(tools):
    return next(schema for schema in tools.schemas() if schema["name"] == "exec")


def exec_backends(tools):
    return exec_of(tools)["input_schema"]["properties"]["backend"]["enum"]


def test_schemas_are_plain_closed_and_the_callers_own(ws):
    schemas, on_a_server = ws.tools.schemas(), ["publish"] * (type(ws) is not workstead.Workspace)
    assert names(schemas) == ["read", "write", "edit", "ls", "find", "grep", "delete", "exec", *on_a_server]
    assert json.loads(json.dumps(schemas)) == schemas
    for schema in schemas:
        assert list(schema) == ["name", "description", "input_schema"]
        assert schema["input_schema"]["additionalProperties"] is False
        assert all(inner["description"] for inner in schema["input_schema"]["properties"].values())
    schemas[0]["input_schema"]["properties"].clear()
    assert ws.tools.schemas()[0]["input_schema"]["properties"]


def test_exec_describes_the_backends_there_are(ws):
    assert exec_backends(ws.tools) == ["auto", "shell", "container", "javascript", "python", "kernel"]
    assert all(backend.description in exec_of(ws.tools)["description"] for backend in ws.runtime.backends)


def test_no_backend_means_no_exec():
    with workstead.open("a", backends=[]) as ws:
        assert "exec" not in names(ws.tools.schemas())
        assert ws.tools.call("exec", {"command": "true"}).is_error


def test_the_read_only_set_refuses_the_rest(ws):
    tools = ws.tools.read_only()
    assert names(tools.schemas()) == names(ws.tools.schemas(read_only=True)) == READERS
    assert tools.call("write", {"path": "a", "content": ""}).is_error
    assert tools.call("exec", {"command": "touch a"}).is_error
    assert ws.fs.listdir() == []


def test_the_read_only_set_runs_only_on_read_only_backends():
    with workstead.open("a", backends=[Shell(), Shell(id="viewer", read_only=True), Container()]) as ws:
        tools = ws.tools.read_only()
        assert exec_backends(tools) == ["viewer"]
        assert "on viewer" in tools.call("exec", {"command": "echo hi"}).text
        for backend in (None, "auto", "shell", "container", "viewer"):
            assert tools.call("exec", {"command": "echo x > a", "backend": backend}).is_error
        assert ws.fs.listdir() == []
    with workstead.open("b", backends=[Shell(read_only=True)]) as ws:
        assert exec_backends(ws.tools.read_only()) == ["auto", "shell"]


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("cat", {}, "Use one of: read, write"),
        (["read"], {}, "no tool"),
        ("read", "{", "not valid JSON"),
        pytest.param("read", "[" * 100_000, "not valid JSON", id="deep"),
        ("read", "[]", "must be an object, not an array"),
        ("read", {}, "needs the argument 'path'"),
        ("read", {"path": None}, "needs the argument 'path'"),
        ("read", {"file": "a"}, "no argument 'file'. It takes: path, offset"),
        ("read", {"path": 1}, "path must be a string"),
        ("read", {"path": ""}, "cannot be empty"),
        ("read", {"path": "a\0"}, "NUL"),
        ("read", {"path": "\ud800"}, "not valid Unicode"),
        pytest.param("read", {"path": "a" * 1_000_000}, "too long", id="long"),
        ("read", {"path": "/etc/passwd"}, "outside /workspace"),
        ("read", {"path": "a", "offset": 0}, "at least 1"),
        ("read", {"path": "a", "offset": 10**30}, "at most"),
        ("read", {"path": "a", "offset": True}, "whole number, not true or false"),
        ("read", {"path": "a", "offset": 1.5}, "whole number"),
        ("delete", {"path": "a", "recursive": "false"}, "true or false, not a string"),
        ("write", {"path": "a", "content": "\ud83d"}, "surrogate"),
        ("edit", {"path": "a", "edits": []}, "1 to 200 items"),
        ("edit", {"path": "a", "edits": [None]}, "edits[0] must be an object, not null"),
        ("edit", {"path": "a", "edits": [{"old": "x"}]}, "edits[0] needs the argument 'new'"),
        ("edit", {"path": "a", "edits": [{"old": "", "new": ""}]}, "edits[0].old cannot be empty"),
        ("grep", {"pattern": "("}, "not a valid regular expression"),
        ("exec", {"command": "true", "backend": "vm"}, "Use one of: auto, shell"),
        ("exec", '{"command": "true", "timeout": NaN}', "at least"),
        ("exec", {"command": "a\0"}, "NUL"),
    ],
)
def test_a_bad_call_says_what_to_do(ws, name, arguments, advice):
    result = ws.tools.call(name, arguments)
    assert result.is_error and advice in result.text
    assert len(result.text.encode()) < 2000


def test_arguments_as_models_send_them(ws):
    ws.fs.write_text("a", "1\n2\n")
    assert ws.tools.call("read", '{"path": "a", "offset": 2.0, "limit": null}') == workstead.ToolResult("     2\t2")
    assert [ws.tools.call("ls", nothing).text for nothing in ("", "{}", None)] == ["a\t4 bytes"] * 3


def test_a_closed_workspace_is_an_error_result(ws, failed):
    ws.close()
    assert "closed" in failed("ls")
    assert "closed" in failed("exec", command="true")
