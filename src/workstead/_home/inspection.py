"""Look at a workspace's audit and meters without using it: no `ttl` starts again, no figure moves, none comes back."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from workstead._audit import metering
from workstead._audit.api import Audit
from workstead._audit.drain import settled
from workstead._audit.log import Anchor, Log
from workstead._audit.recorder import Recorder
from workstead._audit.warn import warn
from workstead._errors import Error, NotFoundError
from workstead._home.bucket.marker import Marker
from workstead._home.layout import Layout
from workstead._home.names import Name


class Use(NamedTuple):
    usage: metering.Usage
    last_used: float | None  # the time of its last step or the start of its last run, if it has had one
    has_runs: bool  # in any process


def usage(layout: Layout, name: Name) -> metering.Usage:
    return use_of(layout, name).usage


def use_of(layout: Layout, name: Name) -> Use:
    with _visiting(layout, name) as found:
        if isinstance(found, Marker):
            return Use(metering.usage_from(found.counters, found.stored_bytes), found.last_step or None, False)
        runs = found.store.running.all()
        times = [*(step.at for step in found.store.steps.before(None, 1)), *(run.at for run in runs)]
        return Use(metering.usage(found), max(times, default=None), len(runs) > len(found.store.running.orphans()))


def health(layout: Layout, name: Name) -> metering.Health:
    with _visiting(layout, name) as found:
        return metering.health_from(found.counters) if isinstance(found, Marker) else metering.health(found)


def audit(layout: Layout, name: Name) -> Audit:
    log = Log(layout.path, str(name))
    if not any(path.exists() for path in (layout.folder(name), log.path, log.head_path)):
        raise NotFoundError(f"There is no workspace {name}, nor a log of one. `workstead list` shows those there are.")

    @contextmanager
    def visit() -> Iterator[Recorder | Anchor | None]:
        with ExitStack() as stack:
            found = None
            try:
                found = stack.enter_context(_visiting(layout, name))
            except NotFoundError:
                pass
            except (OSError, Error) as error:
                warn(f"Only the log of {name} could be read, which may lack its newest records: {error}")
            yield settled(found.audit) if isinstance(found, Marker) else found

    return Audit._from_outside(log, visit)


@contextmanager
def _visiting(layout: Layout, name: Name) -> Iterator[Recorder | Marker]:
    with layout.inspected(name) as found:
        if isinstance(found, Marker):
            yield found
            return
        with closing(Recorder(found, layout.path, str(name), None, ())) as recorder:
            yield recorder
