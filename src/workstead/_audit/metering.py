"""What a workspace has used, and how well it has been served."""

import itertools
import time
from collections.abc import Mapping
from dataclasses import dataclass

from workstead._audit.recorder import BUCKETS_PER_DOUBLING, Recorder
from workstead._store.outbox import Counters


@dataclass(frozen=True)
class Usage:
    """`str()` gives a report."""

    container_seconds: float
    cpu_seconds: float
    runs: dict[str, int]  # by backend
    stored_bytes: int  # the sizes of its files now, history aside
    egress_bytes: int
    lifetime_seconds: float  # since it was first opened

    def __str__(self) -> str:
        share = (
            f", {self.container_seconds / self.lifetime_seconds:.1%} of the lifetime" if self.lifetime_seconds else ""
        )
        return _table(
            {
                "Lifetime": _duration(self.lifetime_seconds),
                "Container time": _duration(self.container_seconds) + share,
                "CPU time": _duration(self.cpu_seconds),
                "Runs": ", ".join(f"{count:,} in {backend}" for backend, count in self.runs.items()) or "none",
                "Stored": f"{self.stored_bytes:,} bytes",
                "Egress": f"{self.egress_bytes:,} bytes",
            }
        )


@dataclass(frozen=True)
class Latency:
    """Percentiles in seconds, each within 5% of the true one."""

    count: int
    p50: float
    p95: float
    p99: float

    def __str__(self) -> str:
        p50, p95, p99 = (f"{seconds * 1000:,.2f} ms" for seconds in (self.p50, self.p95, self.p99))
        return f"p50 {p50}, p95 {p95}, p99 {p99}, of {self.count:,}"


@dataclass(frozen=True)
class Health:
    """A figure is None until there is something to measure. `str()` gives a report."""

    paths_named: int  # in calls of `fs` and of tools
    paths_resolved: float | None  # the share of them that existed, from 0 to 1
    denials: int
    storage: Latency | None  # a durable commit
    find: Latency | None  # on opening: to locate, lock and check the database
    attach: Latency | None  # from there until the workspace is ready

    def __str__(self) -> str:
        resolved = None if self.paths_resolved is None else f"{self.paths_resolved:.1%} of {self.paths_named:,}"
        return _table(
            {
                "Paths resolved": resolved,
                "Denials": f"{self.denials:,}",
                "Storage": self.storage,
                "Time to find": self.find,
                "Time to attach": self.attach,
            }
        )


def usage(recorder: Recorder) -> Usage:
    counters, steps = _counters(recorder), recorder.store.steps
    return usage_from(counters, steps.bytes_at(steps.head()))


def usage_from(counters: Mapping[str, float], stored_bytes: int) -> Usage:
    now = time.time()
    return Usage(
        container_seconds=float(counters.get("container_seconds", 0)),
        cpu_seconds=float(counters.get("cpu_seconds", 0)),
        runs=_beneath(counters, "runs."),
        stored_bytes=stored_bytes,
        egress_bytes=int(counters.get("egress_bytes", 0)),
        lifetime_seconds=max(0.0, now - counters.get("since", now)),
    )


def health(recorder: Recorder) -> Health:
    return health_from(_counters(recorder))


def health_from(counters: Mapping[str, float]) -> Health:
    resolved, missed = (int(counters.get(f"paths.{key}", 0)) for key in ("resolved", "missed"))
    share = resolved / (resolved + missed) if resolved + missed else None
    storage, find, attach = (_latency(_beneath(counters, f"time.{key}.")) for key in ("storage", "find", "attach"))
    return Health(resolved + missed, share, int(counters.get("denials", 0)), storage, find, attach)


def _counters(recorder: Recorder) -> dict[str, float]:
    recorder.drain()
    return Counters(recorder.store.database).all()


def _beneath(counters: Mapping[str, float], prefix: str) -> dict[str, int]:
    return {key.removeprefix(prefix): int(value) for key, value in counters.items() if key.startswith(prefix)}


def _latency(histogram: Mapping[str, int]) -> Latency | None:
    if not histogram:
        return None
    buckets = sorted(histogram, key=int)
    so_far = list(itertools.accumulate(histogram[bucket] for bucket in buckets))

    def percentile(percent: int) -> float:
        bucket = next(b for b, count in zip(buckets, so_far, strict=True) if count * 100 >= percent * so_far[-1])
        return float(2 ** (int(bucket) / BUCKETS_PER_DOUBLING))

    return Latency(so_far[-1], percentile(50), percentile(95), percentile(99))


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600)):
        if seconds >= 2 * size:
            return f"{seconds:,.0f} s ({seconds / size:,.1f} {unit})"
    return f"{seconds:,.1f} s"


def _table(rows: Mapping[str, object]) -> str:
    return "\n".join(f"{label:<16}{'not measured yet' if value is None else value}" for label, value in rows.items())
