"""MCP over streamable HTTP, with the real client, in both eras of the protocol."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from helpers import descendants, eventually
from serving import bearer

in_both_eras = pytest.mark.parametrize("mode", ["auto", "legacy"])
READERS = {"read", "ls", "find", "grep", "history"}
ACCEPT = {"accept": "application/json, text/event-stream"}
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


@asynccontextmanager
async def connected(server, name, token=None, mode="auto", query=""):
    async with httpx2.AsyncClient(headers=bearer(token or server.token), timeout=60, trust_env=False) as http:
        transport = streamable_http_client(f"{server.url}/v1/workspaces/{name}/mcp{query}", http_client=http)
        async with Client(transport, mode=mode) as client:
            yield client


def session(work, *where, **how):
    async def main():
        async with connected(*where, **how) as client:
            return await work(client)

    return asyncio.run(main())


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return "[error] " * result.is_error + result.content[0].text


async def names(client):
    return {tool.name for tool in (await client.list_tools()).tools}


def post(server, name, method, params=None, headers=None):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    return server.http.post(f"/v1/workspaces/{name}/mcp", json=message, headers=ACCEPT | (headers or {}))


def sleeping(server, seconds):
    return any(line.startswith("sleep") and str(seconds) in line for line in descendants(server.process.pid).values())


async def long_command(server, client, seconds):
    task = asyncio.create_task(call(client, "exec", command=f"sleep {seconds}", backend="container"))
    await asyncio.to_thread(eventually, lambda: sleeping(server, seconds) or task.done())
    assert not task.done(), task.result()
    return task


def states(server):
    return [each["state"] for each in server.http.get("/v1/workspaces").json()["items"]]


@in_both_eras
def test_an_agent_makes_its_workspace_works_and_undoes(server, project, mode):
    async def work(client):
        await call(client, "write", path="notes.txt", content="première\n" + "x" * (5 << 20))
        assert "première" in await call(client, "exec", command="head -1 notes.txt; rm notes.txt")
        assert "added notes.txt" in await call(client, "undo")
        assert await names(client) >= READERS | {"write", "edit", "delete", "exec", "undo"}
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}["publish"]
        assert (hints.read_only_hint, hints.destructive_hint, hints.open_world_hint) == (False, False, True)
        return await call(client, "history")

    token = server.new_token(name="helper", workspace=f"{project}/a")
    assert session(work, server, f"{project}/a", token, mode).count("by 'helper'") == 3
    assert server.http.get(f"/v1/workspaces/{project}/a/files/notes.txt").text.startswith("première\n")


@pytest.mark.parametrize("by", ["token", "query"])
def test_read_only_holds_for_every_tool(server, project, by):
    async def work(client):
        assert await names(client) & {*READERS, "write", "edit", "delete", "exec", "undo", "publish"} == READERS
        for tool, arguments in {"delete": {"path": "a"}, "exec": {"command": "rm a"}, "undo": {}}.items():
            assert (await call(client, tool, **arguments)).startswith("[error] There is no tool")
        return await call(client, "read", path="a")

    how = {"token": server.new_token(read_only=True)} if by == "token" else {"query": "?read_only=true"}
    missing = session(lambda client: call(client, "ls"), server, f"{project}/a", **how)
    assert missing.startswith("[error] There is no workspace") and str(server.home) not in missing
    session(lambda client: call(client, "write", path="a", content="kept"), server, f"{project}/a")
    assert "kept" in session(work, server, f"{project}/a", **how)


def test_a_token_keeps_to_its_backends(server, project):
    async def work(client):
        assert "fine" in await call(client, "exec", command="echo fine")
        assert (await call(client, "exec", command="touch made", backend="container")).startswith("[error]")
        assert (await call(client, "exec", command='python3 -c \'open("made", "w")\'')).startswith("[error]")
        return await call(client, "ls")

    assert "made" not in session(work, server, f"{project}/a", server.new_token(backends=["shell"]))


def test_a_session_is_of_one_token_and_one_workspace(server, project):
    own, other = (bearer(server.new_token(project=project)) for _ in range(2))
    id = {"mcp-session-id": post(server, f"{project}/a", "initialize", HELLO, own).headers["mcp-session-id"]}
    assert post(server, f"{project}/a", "tools/list", headers=own | id).status_code == 200
    assert post(server, f"{project}/a", "tools/list", headers=other | id).status_code == 404
    assert post(server, f"{project}/b", "tools/list", headers=own | id).status_code == 404
    assert post(server, "elsewhere/a", "tools/list", headers=own | id).status_code == 403
    assert post(server, f"{project}/a", "tools/list", headers=id | {"Authorization": ""}).status_code == 401


@pytest.mark.parametrize(
    ("query", "body"),
    [("", b""), ("", b"[]"), ("", b'{"method": 1}'), ("", b"[" * 9999), ("?readonly=1", b'{"method": "initialize"}')],
    ids=["empty", "batch", "number", "deep", "misspelt"],
)
def test_what_is_not_a_message_is_refused(server, project, query, body):
    answer = server.http.post(f"/v1/workspaces/{project}/a/mcp{query}", content=body, headers=ACCEPT)
    assert answer.json()["error"]["code"] == "invalid_argument"
    assert server.http.get(f"/v1/workspaces/{project}/a").status_code == 404


@in_both_eras
def test_cancelling_kills_that_command_alone(server, project, mode):
    async def main():
        name = f"{project}/a"
        async with connected(server, name, mode=mode) as first, connected(server, name, mode=mode) as second:
            doomed, spared = await long_command(server, first, 7001), await long_command(server, second, 7002)
            doomed.cancel()  # the two calls have the same id, each in its own session
            await asyncio.to_thread(eventually, lambda: not sleeping(server, 7001))
            assert sleeping(server, 7002) and not spared.done()
            assert "on" in await call(first, "exec", command="echo on")
            spared.cancel()
            await asyncio.to_thread(eventually, lambda: not sleeping(server, 7002))

    asyncio.run(main())


def test_a_dropped_connection_kills_the_command(server, project):
    server.http.put(url := f"/v1/workspaces/{project}/a")
    params = {"name": "exec", "arguments": {"command": "sleep 7003", "backend": "container"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    with server.http.stream("POST", f"{url}/mcp", json=message, headers=ACCEPT):
        eventually(lambda: sleeping(server, 7003))
    eventually(lambda: not sleeping(server, 7003))


def test_revoking_the_token_ends_its_call(server, project):
    async def work(client):
        task = await long_command(server, client, 7004)
        server.http.delete(f"/v1/tokens/{token['id']}")
        result = await task
        await asyncio.to_thread(eventually, lambda: not sleeping(server, 7004))
        return result

    token = server.http.post("/v1/tokens", json={"project": project}).json()
    assert "revoked" in session(work, server, f"{project}/a", token["secret"])


def test_an_idle_session_holds_nothing_and_a_call_gets_its_result_at_shutdown(serve):
    async def main():
        async with connected(server, "p/a", mode="legacy") as idle, connected(server, "p/a", mode="legacy") as busy:
            await call(idle, "write", path="a", content="kept")
            await asyncio.to_thread(eventually, lambda: states(server) == ["hibernated"])
            assert "kept" in await call(idle, "read", path="a")
            assert server.http.delete("/v1/workspaces/p/a").status_code == 204
            assert (await call(idle, "ls")).startswith("[error] There is no workspace")  # and not an empty one
            server.http.put("/v1/workspaces/p/a")
            task = await long_command(server, busy, 7005)
            server.process.terminate()
            assert "cancelled" in await task
            assert await asyncio.to_thread(server.process.wait, 60) == 0

    server = serve("--hibernate-after", 0)
    asyncio.run(main())
    assert "graceful shutdown exceeded" not in server.log.read_text()
