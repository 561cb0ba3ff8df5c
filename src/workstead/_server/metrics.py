"""What Prometheus is told. Every label comes from a fixed set, and never from a caller."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, PlatformCollector, ProcessCollector

from workstead import __version__
from workstead._audit import totals

if TYPE_CHECKING:
    from workstead._server.service import Service

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 60)
_BACKENDS = ("shell", "container", "javascript", "python", "kernel")  # users choose the ids of any others
_TIMES = {
    "storage": "A durable commit",
    "find": "On opening: to locate, lock and check the database, and to bring it back if it is archived",
    "attach": "From there until the workspace is ready",
    "archive": "To move a workspace to the bucket",
    "return": "To bring one back from it",
    "fleet_find": "In a fleet: from a request until its workspace's owner is known and has answered",
    "fleet_attach": "For a new owner to claim a workspace and download it",
    "ship": "For the bucket to confirm a commit",
}
_AMOUNTS = {
    "denials": "What the policy, the gate or the egress rules refused",
    "container_seconds": "Time for which containers were up",
    "cpu_seconds": "Processor time of runs",
    "egress_bytes": "Traffic through the egress proxy",
    "archive_failures": "Tries to archive that failed",
    "passed_on": "Requests that were passed to another node",
    "owner_cache_hits": "Those whose owner was remembered",
    "takeovers": "Workspaces claimed from a node that had not given them up",
    "fenced": "Commits that the bucket refused, because another node had taken over",
    "compactions": "Times that a workspace's parts were joined or rewritten",
    "layers_fetched": "Layers of templates and forks that were downloaded",
    "bucket_sent_bytes": "Uploaded to the fleet's bucket",
    "bucket_failures": "Requests to it that failed",
}


class Metrics:
    """The sums of this process's meter readings, since it started."""

    def __init__(self, service: "Service") -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self._service = service
        ProcessCollector(registry=self.registry)
        PlatformCollector(registry=self.registry)
        Info("workstead", "The server", registry=self.registry).info({"version": __version__})

        self._requests = self._counter("requests", "Requests that have ended", "method", "route", "status")
        self._waits = self._histogram("request", "From a request until its answer began", "method", "route")
        self._of_route: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}
        self.refusals = self._counter("refusals", "Errors that callers were given", "code")
        self.under_way = 0

        paths = self._counter("paths", "Paths named in calls of fs and of tools", "outcome")
        runs = self._counter("runs", "Runs that have ended", "backend")
        self._other_runs = runs.labels("other")
        self._wakes = self._counter("wakes", "Times that a workspace was opened")
        self._amounts = {key: self._counter(key, help) for key, help in _AMOUNTS.items()}
        self._amounts |= {f"paths.{outcome}": paths.labels(outcome) for outcome in ("resolved", "missed")}
        self._amounts |= {f"runs.{backend}": runs.labels(backend) for backend in _BACKENDS}
        asked = self._counter("bucket_requests", "To the fleet's bucket, with repeats", "verb")
        self._amounts |= {f"bucket.{verb}": asked.labels(verb) for verb in ("get", "put", "list", "delete")}
        self._times = {key: self._histogram(key, help) for key, help in _TIMES.items()}

        self._open = self._gauge("open_workspaces", "Workspaces in the cache")
        self._gauge("requests_in_progress", "With streams and terminals", lambda: self.under_way)
        self._gauge("runs_in_progress", "Runs that have not ended", lambda: len(service.runs.live()))
        self._gauge("containers", "Containers that are up", lambda: len(service.containers.live()))
        self._gauge("disk_free_bytes", "Room on the home's file system", self._free_bytes)

    @contextmanager
    def watching(self) -> Iterator[None]:
        totals.watchers.append(self)
        try:
            yield
        finally:
            totals.watchers.remove(self)

    def count(self, key: str, amount: float) -> None:
        if counter := self._amounts.get(key):
            counter.inc(max(amount, 0))
        elif key.startswith("runs."):
            self._other_runs.inc(amount)

    def time(self, key: str, seconds: float) -> None:
        self._times[key].observe(seconds)
        if key == "attach":
            self._wakes.inc()

    def answered(self, method: str, route: str, status: int, seconds: float) -> None:
        if (found := self._of_route.get(key := (method, route, status))) is None:  # `labels` is slow
            found = self._of_route[key] = self._requests.labels(*key), self._waits.labels(method, route)
        found[0].inc()
        found[1].observe(seconds)

    async def text(self) -> bytes:
        self._open.set(len({resident.name for resident in self._service.residents}))
        return await self._service.turns.take("", lambda: prometheus_client.generate_latest(self.registry))

    def _free_bytes(self) -> int:
        home = self._service.home.path
        return shutil.disk_usage(next(path for path in (home, *home.parents) if path.exists())).free

    def _counter(self, name: str, help: str, *labels: str) -> Counter:
        return Counter(f"workstead_{name}", help, labels, registry=self.registry)

    def _histogram(self, name: str, help: str, *labels: str) -> Histogram:
        return Histogram(f"workstead_{name}_seconds", help, labels, registry=self.registry, buckets=_BUCKETS)

    def _gauge(self, name: str, help: str, read: Callable[[], float] | None = None) -> Gauge:
        gauge = Gauge(f"workstead_{name}", help, registry=self.registry)
        if read:
            gauge.set_function(read)
        return gauge
