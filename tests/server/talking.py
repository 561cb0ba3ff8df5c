"""Small talk with a server, over plain HTTP."""

import json
import socket

from httpx_sse import EventSource

from serving import ADMIN

EVENTS = {"Accept": "text/event-stream"}


def code_of(answer):
    error = answer.json()["error"]
    assert error["message"] and error["remedy"]
    return answer.status_code, error["code"]


def run(server, at, source, headers=None, **options):
    return server.http.post(f"{at}/runs", json={"source": source, **options}, headers=headers)


def start(server, at, source, headers=None, **options):
    """The path of a run that is left going."""
    answer = server.http.post(f"{at}/runs?wait=0", json={"source": source, **options}, headers=headers)
    assert answer.status_code == 202, answer.text
    return f"{at}/runs/{answer.json()['id']}"


def events_of(response):
    return ((each.event, each.id, json.loads(each.data)) for each in EventSource(response).iter_sse() if each.data)


def half_sent(server, method, path, *headers, body=b"", token=ADMIN):
    """A connection on which a request has been begun, with whatever the headers claim."""
    connection = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), 60)
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {token}", *headers, "", ""]
    connection.sendall("\r\n".join(lines).encode() + body)
    return connection


def states(server, project):
    listed = server.http.get("/v1/workspaces", params={"project": project}).json()["items"]
    return {each["name"].partition("/")[2]: each["state"] for each in listed}
