"""A worker's life: take a job, run it in a fresh isolate, report, and wait for the next."""

import _thread
import os
import resource
import sys
import time

from workstead._worker.channel import Channel
from workstead._worker.host import Host

# Each is loaded on first use. It has `run(*job)`, which returns a tuple, and `prepare()`, called while nobody waits.
_ENGINES = {
    "javascript": ("javascript.engine", "JavaScriptEngine"),
    "python": ("python.engine", "PythonEngine"),
    "shell": ("shell", "ShellEngine"),
}


def serve(incoming: int, outgoing: int, lifeline: int, memory: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS does not enforce this limit, so `_watch` stands in for it there
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        memory = memory if hard == resource.RLIM_INFINITY else min(memory, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    _thread.start_new_thread(_watch, (lifeline, memory))

    host = Host(Channel(incoming, outgoing))
    engines = {}
    cpu_seconds = time.process_time()
    try:
        while True:
            name, *job = host.channel.receive()
            if name not in engines:
                module, kind = _ENGINES[name]
                engines[name] = getattr(__import__(f"workstead._worker.{module}", fromlist=[kind]), kind)(host)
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
