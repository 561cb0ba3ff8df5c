"""Install Cloudflare Computer from npm, and serve it on workerd."""

import filecmp
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.serving import Server
from examples.sdists import CACHE

SOURCE, INSTALLED = Path(__file__).with_name("peer"), CACHE / "cloudflare-computer"
_QUIET = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
_BUNDLE = ["--bundle", "--format=esm", "--conditions=workerd,worker,browser", "--external:cloudflare:*"]


@contextmanager
def serving_cloudflare(storage: Path) -> Iterator[Server]:
    """workerd alone: Miniflare and Wrangler would add a hop to each request, and they call home."""
    _install()
    storage.mkdir()
    workerd = _output("node", "--print", "require('workerd').default")  # the program itself, not npm's wrapper
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port, places = listener.getsockname()[1], [f"--socket-fd=http={listener.fileno()}", f"-dstorage={storage}"]
        command = [workerd, "serve", "--experimental", *places, INSTALLED / "workerd.capnp"]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
    try:
        yield Server(process, port, token="unused")
    finally:
        process.kill()
        process.wait()


def _install() -> None:
    shutil.copytree(SOURCE, INSTALLED, dirs_exist_ok=True)
    wanted, done = INSTALLED / "package.json", INSTALLED / "installed.json"
    if not (done.exists() and filecmp.cmp(wanted, done, shallow=False)):
        print(f"Installing Cloudflare Computer and workerd into {INSTALLED} with npm", file=sys.stderr)
        _output("npm", "install", "--ignore-scripts", "--no-package-lock", *_QUIET)
        shutil.copy(wanted, done)
    _output("node_modules/.bin/esbuild", "worker.js", *_BUNDLE, "--external:node:*", "--outfile=bundle.js")


def _output(*command: str) -> str:
    done = subprocess.run(command, cwd=INSTALLED, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"`{' '.join(command)}` failed in {INSTALLED}:\n{done.stderr}")
    return done.stdout.strip()
