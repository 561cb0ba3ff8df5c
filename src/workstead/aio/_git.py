from workstead._git.api import Git as Blocking
from workstead.aio._bridge import Wrapper, awaitable


class Git(Wrapper[Blocking]):
    """See `workstead.Git`."""

    add = awaitable(Blocking.add)
    branch = awaitable(Blocking.branch)
    checkout = awaitable(Blocking.checkout)
    cli = awaitable(Blocking.cli)
    clone = awaitable(Blocking.clone)
    commit = awaitable(Blocking.commit)
    diff = awaitable(Blocking.diff)
    fetch = awaitable(Blocking.fetch)
    init = awaitable(Blocking.init)
    log = awaitable(Blocking.log)
    ls_files = awaitable(Blocking.ls_files)
    pull = awaitable(Blocking.pull)
    push = awaitable(Blocking.push)
    reset = awaitable(Blocking.reset)
    restore = awaitable(Blocking.restore)
    rev_parse = awaitable(Blocking.rev_parse)
    rm = awaitable(Blocking.rm)
    show = awaitable(Blocking.show)
    status = awaitable(Blocking.status)
