"""The fuzzer may allow a host and then clone from it, so it and its server get a network of their own."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

from serving import ADMIN, serving

EXAMPLES = os.environ.get("WORKSTEAD_FUZZ", "5")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Or nearly every request would stop at "no such workspace". Deleting has its own, and the audit's stream never ends.
CONFIG = """
hooks = "hooks.py"
[parameters]
"path.project" = "p"
"path.name" = "w"
"query.wait" = 0
[[operations]]
include-operation-id = "delete_workspace"
parameters = { "path.name" = "doomed" }
[[operations]]
include-operation-id = ["follow_records", "collect"]
enabled = false
"""
HOOKS = """
import schemathesis
schemathesis.serializer.alias("application/x-tar", "application/octet-stream")
"""


def test_schemathesis_finds_no_500_and_no_answer_that_is_not_described(tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    (tmp_path / "hooks.py").write_text(HOOKS)
    alone = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run([*alone, sys.executable, __file__], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-20_000:]


def fuzz():
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
    with serving(Path("home").absolute()) as server:
        for name in ("w", "doomed"):
            server.http.put(f"/v1/workspaces/p/{name}").raise_for_status()
        program = Path(sys.executable).with_name("schemathesis")
        options = ["--seed", "1", "-n", EXAMPLES, "--checks", CHECKS, "--phases", "fuzzing", "--no-shrink"]
        options += ["--suppress-health-check", "all", "--generation-database", "none", "--request-timeout", "60"]
        options += ["--warnings", "off"]
        return subprocess.call(
            [program, "run", f"{server.url}/openapi.json", "-H", f"Authorization: Bearer {ADMIN}", *options]
        )


if __name__ == "__main__":
    sys.exit(fuzz())
