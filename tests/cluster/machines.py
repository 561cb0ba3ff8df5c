"""A real Ray cluster with token authentication, and a bucket, on a network of their own."""

import http.client
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cluster import bucket
from cluster.network import Network, program
from helpers import eventually

TOKEN = "fleet-" + "0123456789" * 3
RAY_TOKEN = "ray-" + "9876543210" * 3
PORT, PEER_PORT, LEASE = 8470, 8472, 2
FLAGS = ("--bucket", "s3://fleet/main", "--lease", LEASE, "--peer-port", PEER_PORT, "--drain", 5)
SERVER, ACTOR, KEEPER = "workstead serve", "ray::Node", "ray::Keeper"
PATIENCE = 120
# Ray learns its own address from its route to a public one, even when it is told. This variable stops that, but makes
# `ray start` refuse to join a cluster, so that one command is given the answer instead.
NO_ROUTE_LOOKUP = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
JOIN = """
import ray.scripts.scripts as cli
cli.ray_constants.ENABLE_RAY_CLUSTER = True
cli.services.get_node_ip_address = lambda *_: {!r}
cli.main()
"""


class Answer(NamedTuple):
    status: int
    body: bytes
    owner: tuple[int, str] | None  # the epoch, and the node's id

    def json(self):
        return json.loads(self.body)


class NotSentError(ConnectionError):
    pass


class Cluster:
    def __init__(self, folder, network, the_bucket):
        self.folder, self.network, self.bucket = folder, network, the_bucket
        (folder / "httpx.py").write_text("raise ImportError('an actor imported from the folder that `up` ran in')")
        self.head = network.add()
        self.start_ray(self.head, "--head", "--include-dashboard=false")
        with ThreadPoolExecutor() as threads:
            list(threads.map(self.start_ray, [network.add(), network.add()]))

    @property
    def machines(self):
        return [machine for machine in self.network.machines if machine.is_on]

    def disk(self, machine):
        return self.folder / machine.address

    def environment(self, machine):
        return NO_ROUTE_LOOKUP | {
            "PATH": os.environ["PATH"],
            "HOME": str(self.disk(machine)),
            "RAY_TMPDIR": str(self.disk(machine)),
            "WORKSTEAD_HOME": str(self.disk(machine) / "home"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": RAY_TOKEN,
        }

    def start_ray(self, machine, *flags):
        self.disk(machine).mkdir(exist_ok=True)
        # Without this file the head asks cloud metadata addresses where it is, even with usage statistics off.
        (self.disk(machine) / "ray_bootstrap_config.yaml").write_text("{}")
        ray = [program("ray")] if "--head" in flags else [sys.executable, "-c", JOIN.format(machine.address)]
        flags = ["--num-cpus=1", *flags, *[f"--address={self.head.address}:6379"] * ("--head" not in flags)]
        flags += [f"--node-ip-address={machine.address}", f"--temp-dir={self.disk(machine)}"]
        flags += ["--object-store-memory=80000000", f"--plasma-directory={self.disk(machine)}"]
        flags += ["--disable-usage-stats", "--include-log-monitor=false"]
        env = self.environment(machine) | {"RAY_worker_niceness": "0"}
        with (log := self.disk(machine) / "ray-start.log").open("ab") as file:
            done = subprocess.run(machine.inside(*ray, "start", *flags), env=env, stdout=file, stderr=file, timeout=240)
        assert done.returncode == 0, log.read_text()

    def fleet(self, *arguments, code=0, **variables):
        """`workstead fleet`, on the head. Only its shell has the token and the bucket's keys."""
        env = self.environment(self.head) | bucket.SETTINGS | {"WORKSTEAD_TOKEN": TOKEN} | variables
        command = self.head.inside("env", "-C", self.folder, program("workstead"), "fleet", *arguments)
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=280)
        assert code in (None, done.returncode), done.stdout + done.stderr
        return done

    def up(self):
        """A server gives the bucket only a lease to answer at its start, which a new or busy one may overrun."""
        give_up = time.monotonic() + PATIENCE
        while (done := self.fleet("up", *FLAGS, code=None)).returncode:
            assert time.monotonic() < give_up, done.stderr
        return done

    def status(self):
        return json.loads(self.fleet("status", "--json", code=None).stdout)

    def ask(self, machine, method, path, body=None, *, port=PORT, timeout=30, **headers):
        if not isinstance(body, bytes | None):
            body, headers = json.dumps(body), headers | {"content-type": "application/json"}
        try:
            connection = self.network.connect(machine.address, port, timeout)
        except OSError as error:
            raise NotSentError(str(error)) from None
        with closing(connection):
            connection.request(method, path, body, {"authorization": f"Bearer {TOKEN}", **headers})
            response = connection.getresponse()
            epoch, _, node = response.getheader("workstead-owner", "").partition(" ")
            return Answer(response.status, response.read(), (int(epoch), node) if node else None)

    def insist(self, machine, method, path, body=None, **options):
        """The first successful answer to a request that may be repeated."""
        last = None

        def succeeds():
            nonlocal last
            try:
                last = self.ask(machine, method, path, body, **options)
            except (OSError, http.client.HTTPException) as error:
                last = error
                return False
            return last.status < 300

        with suppress(AssertionError):
            return eventually(succeeds, PATIENCE) and last
        raise AssertionError(f"{machine.address} never managed {method} {path}: {last!r}")

    def id_of(self, machine, **options):
        """Its server's, once that is in good health."""
        self.insist(machine, "GET", "/healthz", **options)
        return self.insist(machine, "GET", "/v1/fleet", **options).json()["node"]


@contextmanager
def three_nodes(s3_server=bucket.moto, seed=0, keep=lambda: False):
    """The logs stay if it ends in an exception, or if `keep` says so."""
    folder = Path(tempfile.mkdtemp(prefix="ws", dir="/tmp"))  # short, for the paths of Ray's sockets
    print(f"If this fails, the logs are left in {folder}.", file=sys.stderr)
    with ExitStack() as stack:
        network = stack.enter_context(closing(Network()))
        the_bucket = stack.enter_context(closing(bucket.Bucket(network, folder / "s3", s3_server, seed)))
        cluster = Cluster(folder, network, the_bucket)
        the_bucket.create("fleet")
        yield cluster
    if not keep():
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=False)
        shutil.rmtree(folder)
