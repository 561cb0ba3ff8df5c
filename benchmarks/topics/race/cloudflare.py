"""Install Cloudflare Computer from npm, and serve it on workerd in two ways."""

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
_BUNDLE = ["--bundle", "--format=esm", "--conditions=workerd,worker,browser", "--outdir=built"]
_BUILT_IN = ["--external:cloudflare:*", "--external:node:*"]


@contextmanager
def serving_usual(storage: Path) -> Iterator[Server]:
    """Under Miniflare, which is how Cloudflare's tools run a Worker on one's own machine."""
    _install()
    with subprocess.Popen(["node", "usual.mjs", storage], cwd=INSTALLED, stdout=subprocess.PIPE) as process:
        try:
            if not (port := process.stdout.readline()):
                raise SystemExit(f"Miniflare did not start. Remove {INSTALLED} to have it installed again.")
            yield Server(process, int(port), token="unused")
        finally:
            process.terminate()


@contextmanager
def serving_tuned(storage: Path) -> Iterator[Server]:
    """On workerd alone, without the hop that Miniflare adds to each request."""
    _install()
    storage.mkdir()
    workerd = _output("node", "--print", "require('workerd').default")  # the program itself, not npm's wrapper
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port, places = listener.getsockname()[1], [f"--socket-fd=http={listener.fileno()}", f"-dstorage={storage}"]
        command = [workerd, "serve", "--experimental", *places, INSTALLED / "tuned.capnp"]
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
    _output("node_modules/.bin/esbuild", "usual.js", "tuned.js", *_BUNDLE, *_BUILT_IN)


def _output(*command: str) -> str:
    done = subprocess.run(command, cwd=INSTALLED, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"`{' '.join(command)}` failed in {INSTALLED}:\n{done.stderr}")
    return done.stdout.strip()
