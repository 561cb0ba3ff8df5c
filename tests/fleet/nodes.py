"""Real servers that share a bucket and no disk."""

import itertools
import signal
from contextlib import ExitStack, contextmanager

from prometheus_client.parser import text_string_to_metric_families

import workstead
from fleet.bucket import running_bucket
from helpers import eventually
from serving import serving


class Fleet:
    def __init__(self, bucket, folder, stack):
        self.bucket, self._folder, self._stack = bucket, folder, stack
        self._numbers = itertools.count()

    def start(self, *flags, lease=30, home=None):
        """It has a `client`, and the bucket knows it by its `key`."""
        key = f"node{next(self._numbers)}"
        flags = ("--bucket", self.bucket.url, "--lease", lease, *flags)
        node = self._stack.enter_context(serving(home or self._folder / key, *flags, env=self.bucket.settings(key)))
        self._stack.callback(node.process.send_signal, signal.SIGCONT)
        node.key, node.client = key, self._stack.enter_context(workstead.connect(node.url, node.token))
        return node

    def pair(self, *flags, **options):
        nodes = self.start(*flags, **options), self.start(*flags, **options)
        nodes[0].http.get("/v1/fleet").raise_for_status()  # so that the first need not wait a beat to see the second
        return nodes


@contextmanager
def running_fleet(folder):
    with running_bucket() as bucket, ExitStack() as stack:
        yield Fleet(bucket, folder, stack)


def id_of(node):
    return node.http.get("/v1/fleet").json()["node"]


def owner_of(node, name):
    """The epoch, and the id of the node that really answers."""
    epoch, id = node.http.get(f"/v1/workspaces/{name}").raise_for_status().headers["workstead-owner"].split()
    return int(epoch), id


def kill(node):
    node.process.kill()
    node.process.wait()


def stop(node):
    node.process.terminate()
    assert node.process.wait(60) == 0


def metric(node, name):
    samples = (
        each for family in text_string_to_metric_families(node.http.get("/metrics").text) for each in family.samples
    )
    return sum(each.value for each in samples if each.name == f"workstead_{name}")


def until_healthy(node):
    eventually(lambda: node.http.get("/healthz").status_code == 200)
