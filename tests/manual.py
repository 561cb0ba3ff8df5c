"""Reads a page's code blocks, and runs them from top to bottom as a reader would. test_manual.py starts this.

| Fence                                  | What is done with it                                               |
| `python`                               | Run, with the variables of the page's earlier blocks               |
| `sh`                                   | Run by bash. Exported variables and `cd` carry on to later blocks  |
| `sh in NAME`, `python in …`, `js in …` | Run as the agent, in that workspace                                |
| `json`, `toml` that name MCP servers   | Each server is launched as written, and asked to list its files    |
| Any other `text` or `json`             | Compared with what the block before it printed. `…` is a wildcard  |
| `ini`, `nginx`, `yaml`                 | Run by another test, which test_manual.py names by the first line  |
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from markdown_it import MarkdownIt

BACKENDS = {"sh": "auto", "python": "python", "js": "javascript"}
SERVER_KEYS = ("mcpServers", "servers", "mcp_servers")


class Block(NamedTuple):
    page: Path
    line: int
    info: str
    text: str

    def fail(self, why):
        sys.exit(f"{self.page.name}:{self.line}: {why}")


def blocks_of(page):
    tokens = MarkdownIt("commonmark").enable("table").parse(page.read_text())
    return [
        Block(page, token.map[0] + 1, token.info.strip(), token.content)
        for token in tokens
        if token.type in ("fence", "code_block") or (token.type == "html_block" and "<pre" in token.content)
    ]


def anchors_of(page):
    """As GitHub makes them from the headings."""
    tokens = MarkdownIt("commonmark").parse(page.read_text())
    headings = [text.content for token, text in pairwise(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def command_of(line):
    return re.sub(r"\s+#.*", "", line).strip()


def matches(sample, printed):
    """`…` stands for anything within a line, and a line of only `…` for any lines."""
    pattern = "".join(
        r"(?:.*\n)*?" if line.strip() == "…" else ".*".join(map(re.escape, line.rstrip().split("…"))) + r" *\n"
        for line in sample.strip("\n").split("\n")
    )
    return re.fullmatch(pattern, printed.strip("\n") + "\n") is not None


def run_python(block):
    # The padding makes a traceback name the page's own line.
    exec(compile("\n" * block.line + block.text, block.page, "exec"), vars(sys.modules["__main__"]))


def run_shell(block, run_elsewhere):
    lines = ["" if command_of(line) in run_elsewhere else line for line in block.text.split("\n")]
    with tempfile.NamedTemporaryFile() as state:
        report = """trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR"""
        script = report + "\n" * block.line + "\n".join([*lines, f"env -0 > {state.name}"])
        if code := subprocess.run(["bash", "-euo", "pipefail", "-c", script]).returncode:
            block.fail(f"exit code {code}")
        variables = dict(os.fsdecode(pair).split("=", 1) for pair in state.read().split(b"\0")[:-1])
    if not variables:
        block.fail("the shell left before the block's end")
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(variables["PWD"])


def run_as_agent(block, language, name):
    import workstead

    with workstead.open(name) as ws:
        result = ws.run(block.text, backend=BACKENDS[language])
    print(result.stdout, end="")
    if (result.status, result.exit_code) != ("completed", 0):
        block.fail(f"{result.status}, with exit code {result.exit_code}\n{result.stderr}")


def servers_in(block):
    if block.info not in ("json", "toml") or not any(key in block.text for key in SERVER_KEYS):
        return []
    settings = json.loads(block.text) if block.info == "json" else tomllib.loads(block.text)
    return [server for key in SERVER_KEYS for server in settings.get(key, {}).values()]


async def launch(block, server):
    from mcp import Client, StdioServerParameters

    env = os.environ | server.get("env", {})
    async with Client(StdioServerParameters(command=server["command"], args=server.get("args", []), env=env)) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        result = await client.call_tool("ls", {})
    if "ls" not in names or result.is_error:
        block.fail(f"the server offers {names}, and `ls` gave {result.content}")


def run_page(page, output, run_elsewhere):
    """`output` is the file that this process's stdout goes to."""
    printed = None
    for block in blocks_of(page):
        start = output.stat().st_size
        match block.info.split():
            case ["python"]:
                run_python(block)
            case ["sh"]:
                run_shell(block, run_elsewhere)
            case [language, "in", name] if language in BACKENDS:
                run_as_agent(block, language, name)
            case _ if servers := servers_in(block):
                for server in servers:
                    asyncio.run(launch(block, server))
            case ["text" | "json" | "ini" | "nginx" | "yaml"] if block.text.split("\n")[0] in run_elsewhere:
                pass
            case ["text" | "json"] if printed:
                if not matches(block.text, printed):
                    block.fail(f"the block before this sample printed something else:\n{printed}")
            case _:
                block.fail("nothing runs this block. tests/manual.py says which kinds are run.")
        sys.stdout.flush()
        printed = output.read_bytes()[start:].decode(errors="replace")


if __name__ == "__main__":
    this, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    page, output, *run_elsewhere = sys.argv[1:]
    del sys.argv[1:]
    run_page(Path(page), Path(output), run_elsewhere)
