"""A scripted model behind OpenAI's and Anthropic's HTTP APIs, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class ScriptedApi:
    """Each turn is a list of `(tool, arguments)`. After the last, the model says "Done."."""

    def __init__(self, turns):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                turn = len(requests)
                requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                calls = [(f"call_{turn}_{n}", *call) for n, call in enumerate(turns[turn] if turn < len(turns) else [])]
                shape = {"/v1/chat/completions": completion, "/v1/responses": response, "/v1/messages": message}
                body = json.dumps(shape[self.path](calls)).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


def completion(calls):
    functions = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for id, name, arguments in calls
    ]
    said = {"role": "assistant", **({"content": None, "tool_calls": functions} if calls else {"content": "Done."})}
    choice = {"index": 0, "message": said, "finish_reason": "tool_calls" if calls else "stop"}
    return {"id": "c", "object": "chat.completion", "created": 0, "model": "scripted", "choices": [choice]}


def response(calls):
    items = [
        {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(given), "status": "completed"}
        for id, name, given in calls
    ]
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    done = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    settings = {"model": "scripted", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return {"id": "r", "object": "response", "created_at": 0, "output": items or [done], **settings}


def message(calls):
    blocks = [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls]
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": blocks or [{"type": "text", "text": "Done."}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
