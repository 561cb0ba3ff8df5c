"""A workspace on a server, over plain HTTP."""

from pathlib import Path
from urllib.parse import quote

import httpx

from helpers import eventually


def get(url, **options):
    return httpx.get(url, trust_env=False, timeout=60, **options)


def at(preview, path):
    """A preview's URL, with a path before its query."""
    origin, _, query = preview.partition("/?")
    return f"{origin}{path}{'&' if '?' in path else '?'}{query}"


class Remote:
    def __init__(self, server, name):
        self.http, self.path = server.http, f"/v1/workspaces/{name}"
        self.http.put(self.path).raise_for_status()

    def post(self, route, **body):
        return self.http.post(f"{self.path}/{route}", json=body)

    def call(self, route, **body):
        answer = self.post(route, **body)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def write(self, path, content):
        self.http.put(f"{self.path}/files/{quote(path)}", content=content).raise_for_status()

    def publish(self, path, content, **options):
        self.write(path, content)
        return self.call("publish", path=path, **options)

    def run(self, command):
        result = self.call("tools/exec", command=command, backend="container")
        assert not result["is_error"], result["text"]

    def start_site(self, name="site", port=8000):
        self.write("dev_server.py", Path(__file__).with_name("dev_server.py").read_bytes())
        self.run(f"python3 dev_server.py {port} {name} > /tmp/site.log 2>&1 &")
        eventually(lambda: self.call("fs/exists", path=f"/tmp/listening-{port}"))
        return self.call("expose", port=port)

    def heard(self):
        """The head of every request that its site has had."""
        return self.http.get(f"{self.path}/files//tmp/heard").text

    def records(self, op):
        return self.call("audit/records", op=op)
