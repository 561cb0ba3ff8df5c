"""What the four agent examples share: the `--model` flag, and a Pydantic AI agent that has a workspace's tools."""

import argparse
import os
import re
import secrets
import subprocess
import sys
import textwrap
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic_ai import Agent, AgentRunError, BinaryContent, ModelMessage, Tool, ToolFailed, UserError
from scripted_models import Script, model_from

import workstead


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("--model", help="any of Pydantic AI's names, as PROVIDER:MODEL (default: a scripted model)")
    return flags


def start_agent(ws: workstead.Workspace, model: str | None, script: Script, instructions: str) -> Callable[[str], str]:
    """Gives a function from the user's next message to the agent's answer. `script` stands in if no model is named."""
    print(f"Model: {model}" if model else "Model: scripted. No real model runs; name one with --model.")
    tools = [tool_from(ws, **schema) for schema in ws.tools.schemas()]
    try:
        agent = Agent(model or model_from(script), instructions=instructions, tools=tools)
    except (UserError, ImportError, ValueError) as error:
        sys.exit(f"Cannot use the model {model}: {error}")
    conversation: list[ModelMessage] = []

    def ask(message: str) -> str:
        try:
            result = agent.run_sync(message, message_history=conversation)
        except AgentRunError as error:
            sys.exit(f"The agent stopped: {error}")
        conversation[:] = result.all_messages()
        return result.output

    return ask


def tool_from(ws: workstead.Workspace, name: str, description: str, input_schema: dict[str, Any]) -> Tool:
    def call(**arguments: Any) -> list[str | BinaryContent] | str:
        result = ws.tools.call(name, arguments)
        subject = str(arguments.get("command") or arguments.get("pattern") or arguments.get("path") or ".")
        show(f"  {name} {textwrap.shorten(subject, 100, placeholder=' …')}")
        show(f"      {result.text.splitlines()[-1].strip()[:160]}")
        if result.is_error:
            raise ToolFailed(result.text)
        images = [BinaryContent(image.data, media_type=image.media_type) for image in result.images]
        return [result.text, *images] if images else result.text

    return Tool.from_schema(call, name, description, input_schema, sequential=True)


def show(text: str) -> None:
    """Prints an agent's text, without the control characters that would let it drive the terminal."""
    print(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text.replace("\r\n", "\n")), flush=True)


def hand_over(ws: workstead.Workspace, path: str, signature: bytes, folder: Path) -> None:
    """Exports a file, if it is there and of the kind that was asked for: a model's word is not enough."""
    is_file = ws.fs.exists(path) and ws.fs.stat(path, follow_symlinks=False).is_file
    if not is_file or not ws.fs.read_bytes(path).startswith(signature):
        sys.exit(f"The agent did not make {path}.")
    folder.mkdir(parents=True, exist_ok=True)
    ws.fs.export_to(folder / path, path)
    print(f"Exported {folder / path}")


def share(ws: workstead.Workspace, path: str, home: str) -> None:
    """Prints a link: from the bucket in $WORKSTEAD_PUBLISH_TO, or else from a server that lasts until Enter."""
    if os.environ.get("WORKSTEAD_PUBLISH_TO"):
        return print(f"Link, for an hour: {ws.publish(path)}")
    token = secrets.token_hex()
    command = [sys.executable, "-m", "workstead", "serve", "--home", home, "--port", "0"]
    with subprocess.Popen(
        command, env=os.environ | {"WORKSTEAD_TOKEN": token}, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            for said in server.stderr:
                if found := re.search(r"Serving .* at (http://[\d.:]+)", said):
                    break
            else:
                sys.exit(f"There is no link, because no server started. {said}")
            threading.Thread(target=server.stderr.read, daemon=True).start()  # or its log would fill the pipe
            with workstead.connect(found[1], token) as client, client.open(ws.name) as served:
                print(f"Link, until you press Enter: {served.publish(path)}", flush=True)
            with suppress(KeyboardInterrupt):
                sys.stdin.readline()
        finally:
            server.terminate()
            server.wait()


def site_of(url: str) -> str:
    """The egress rule for this URL's host, and for no other."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        sys.exit(f"Expected an http or https URL without credentials, and got {url!r}.")
    return parts.netloc
