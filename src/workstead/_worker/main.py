"""A worker's life: take a job, run it in a fresh isolate, report, and wait for the next."""

import _thread
import os
import resource
import sys
import time

from workstead._worker.channel import Channel
from workstead._worker.host import Host


def serve(incoming: int, outgoing: int, lifeline: int, memory: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS does not enforce this limit, so `_watch` stands in for it there
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        memory = memory if hard == resource.RLIM_INFINITY else min(memory, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    _thread.start_new_thread(_watch, (lifeline, memory))

    from workstead._worker.shell import ShellEngine

    host = Host(Channel(incoming, outgoing))
    engines = {"shell": ShellEngine(host)}
    cpu_seconds = time.process_time()
    try:
        while True:
            name, *job = host.channel.receive()
            answer = engines[name].run(*job)
            before, cpu_seconds = cpu_seconds, time.process_time()
            host.tell("done", cpu_seconds - before, *answer)
            engines[name].prepare()
    except (EOFError, BrokenPipeError):
        os._exit(0)


def _watch(lifeline: int, memory: int) -> None:
    """End this process when the host has gone, even in the middle of a script that never ends."""
    if sys.platform == "linux":
        os.read(lifeline, 1)
    else:
        import select

        while not select.select([lifeline], [], [], 0.05)[0]:
            if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > memory:  # in bytes, on macOS
                os.abort()
    os._exit(0)
