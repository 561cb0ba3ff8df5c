"""What `workstead fleet` does before it joins a cluster."""

import os
import socket
import subprocess
import sys

import pytest

from helpers import cli
from workstead._ray.plan import Plan

BUCKET = {"bucket": "s3://fleet/main"}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("drain", "fleet drain NODE"),
        ("down all", "fleet drain NODE"),
        ("status --lease 3", "--lease is only for `workstead fleet up`"),
        ("up --lease 3", "Give --bucket"),
        ("up --bucket s3://a/b --home here", "absolute path"),
        ("up --bucket s3://a/b", "Set $WORKSTEAD_TOKEN"),
        ("status --timeout 0", "positive number"),
        ("status --address local", "HOST:PORT"),
        ("status --address ray://127.0.0.1:10001", "HOST:PORT"),
        ("status --address 127.0.0.1:CLOSED", "Cannot reach Ray's head"),
    ],
)
def test_a_slip_gets_one_line_that_says_what_to_do(arguments, complaint):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        env = os.environ | {"WORKSTEAD_TOKEN": "", "RAY_ADDRESS": address, "WORKSTEAD_SERVER": f"http://{address}"}
        done = cli("fleet", *arguments.replace("127.0.0.1:CLOSED", address).split(), env=env, text=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert complaint in line


def test_without_ray_it_names_the_extra():
    script = "import sys; sys.modules['ray'] = None; from workstead._cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", script, "fleet", "status"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "workstead[fleet]" in done.stderr


@pytest.mark.parametrize(
    ("flags", "place", "expected"),
    [
        ({}, 0, {"--host=10.0.0.7", "--port=8470"}),
        ({"port": 0, "host": "0.0.0.0"}, 1, {"--host=0.0.0.0", "--advertise=10.0.0.7", "--port=0"}),
        ({"preview_port": 8471, "host": "localhost"}, 2, {"--host=localhost", "--port=8490", "--preview-port=8491"}),
    ],
)
def test_each_node_gets_an_address_and_ports_of_its_own(flags, place, expected):
    arguments = Plan(BUCKET | flags, None, {}).arguments("10.0.0.7", place)
    assert set(arguments) == {"--bucket=s3://fleet/main", *expected}


def test_a_server_gets_the_shells_keys_over_the_nodes_and_none_of_rays():
    shell = {"WORKSTEAD_TOKEN": "secret", "AWS_ACCESS_KEY_ID": "shell", "EDITOR": "vi"}
    node = {"AWS_ACCESS_KEY_ID": "node", "AWS_SESSION_TOKEN": "node", "AWS_REGION": "here", "RAY_AUTH_TOKEN": "ray"}
    plan = Plan.of(BUCKET, None, shell)
    assert plan.environment(node) == {"WORKSTEAD_TOKEN": "secret", "AWS_ACCESS_KEY_ID": "shell", "AWS_REGION": "here"}
    assert "secret" not in repr(plan)
