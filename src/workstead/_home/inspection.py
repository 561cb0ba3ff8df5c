"""Look at a workspace's audit and meters without using it: no `ttl` starts again, and no figure moves."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from workstead._audit.api import Audit
from workstead._audit.log import Log
from workstead._audit.recorder import Recorder
from workstead._audit.warn import warn
from workstead._errors import Error, NotFoundError
from workstead._home.layout import Layout
from workstead._home.names import Name


@contextmanager
def visiting(layout: Layout, name: Name) -> Iterator[Recorder]:
    with layout.opened(name) as store, closing(Recorder(store, layout.path, str(name), None, ())) as recorder:
        yield recorder


def audit(layout: Layout, name: Name) -> Audit:
    log = Log(layout.path, str(name))
    if not any(path.exists() for path in (layout.folder(name), log.path, log.head_path)):
        raise NotFoundError(f"There is no workspace {name}, nor a log of one. `workstead list` shows those there are.")

    @contextmanager
    def visit() -> Iterator[Recorder | None]:
        with ExitStack() as stack:
            recorder = None
            try:
                recorder = stack.enter_context(visiting(layout, name))
            except NotFoundError:
                pass
            except (OSError, Error) as error:
                warn(f"Only the log of {name} could be read, which may lack its newest records: {error}")
            yield recorder

    return Audit._from_outside(log, visit)
