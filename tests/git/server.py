import base64
import http.server
import os
import ssl
import subprocess
import threading
from contextlib import contextmanager
from types import SimpleNamespace

from git.twins import ENV


@contextmanager
def served_repository(tmp_path, certificate=None):
    """A real `git http-backend` on loopback, and a working copy on the host that pushes to it."""
    root, work = tmp_path / "served", tmp_path / "work"
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "HOME": str(tmp_path), **ENV}
    state = SimpleNamespace(password=None, requests=[], on_request=lambda: None, work=work, bare=root / "shop.git")

    def shell(script):
        return subprocess.run(
            ["bash", "-ec", script], cwd=work, env=env, check=True, capture_output=True, text=True
        ).stdout

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            state.requests.append(self.path)
            state.on_request()
            body = self.body()
            expected = state.password and "Basic " + base64.b64encode(f"me:{state.password}".encode()).decode()
            if expected and self.headers["Authorization"] != expected:
                self.send_error(401)
                return
            path, _, query = self.path.partition("?")
            cgi = {"GIT_PROJECT_ROOT": str(root), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "me", "PATH_INFO": path}
            cgi |= {"QUERY_STRING": query, "REQUEST_METHOD": self.command, "CONTENT_LENGTH": str(len(body))}
            cgi |= {
                "CONTENT_TYPE": self.headers["Content-Type"] or "",
                "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            }
            output = subprocess.run(["git", "http-backend"], input=body, env=env | cgi, capture_output=True).stdout
            head, _, content = output.partition(b"\r\n\r\n")
            headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
            self.send_response(int(headers.pop("Status", "200").split()[0]))
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = answer

        def body(self):
            if self.headers["Transfer-Encoding"] != "chunked":
                return self.rfile.read(int(self.headers["Content-Length"] or 0))
            pieces = []
            while size := int(self.rfile.readline(), 16):
                pieces.append(self.rfile.read(size + 2)[:-2])
            self.rfile.readline()
            return b"".join(pieces)

        def log_message(self, *arguments):
            pass

    work.mkdir()
    shell(f"""
        git init -q --bare -b main {state.bare}; git init -q -b main; git remote add origin {state.bare}
        mkdir src; seq 500 > src/big; printf '#!/bin/sh\\n' > run; chmod +x run; ln -s src/big link
        git add -A; git commit -qm one; git tag -am release v1
        echo more >> src/big; git commit -qam two; git branch topic; git push -q origin main topic v1
        git -C {state.bare} gc -q
    """)
    with http.server.ThreadingHTTPServer(("127.0.0.2", 0), Handler) as server:
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.address, state.shell = f"127.0.0.2:{server.server_port}", shell
        state.url = f"{'https' if certificate else 'http'}://{state.address}/shop.git"
        yield state
        server.shutdown()
