"""The process that holds the variables. For each cell it becomes part of that cell's run, and then runs it."""

from __future__ import annotations

import ctypes
import json
import os
import resource
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import Any

from . import frames, tracebacks, values
from .cells import Cells
from .figures import Figures
from .imports import Imports
from .keeper import MARK_LIMIT, receive
from .leftovers import Leftovers
from .surroundings import Surroundings

_PR_SET_PDEATHSIG = 1


class Interpreter:
    def __init__(self) -> None:
        self.link = socket.socket(fileno=os.dup(0))
        self.pid = os.getpid()
        self.sending = threading.Lock()
        self.is_interruptible = self.was_interrupted = False
        self.surroundings = Surroundings()
        self.imports = Imports()
        self.figures = Figures(self.notice)
        self.leftovers = Leftovers(self.notice)
        self.cells = Cells()

    def serve(self) -> None:
        while True:
            signal.signal(signal.SIGINT, self.on_interrupt)
            client_pid, descriptors = receive(self.link)
            if not client_pid:
                return
            client, *streams = descriptors
            ending = b""
            if self.join_run(client, int(client_pid)):
                self.send(frames.STARTED, b"%d" % self.cells.count)
                self.surroundings.take_streams(streams)
                ending = b"%d" % self.perform(_read_cell(), int(client_pid))
                self.surroundings.leave()
            for fd in streams:
                with suppress(OSError):
                    os.close(fd)
            self.send(frames.ENDED, ending)

    def join_run(self, client: int, client_pid: int) -> bool:
        """With the run's mark, this process and those it starts get that run's signals and that run's network."""
        self.was_interrupted = False
        with socket.socket(fileno=client) as connection, suppress(OSError):
            connection.setblocking(True)  # whatever default timeout a cell has set
            resource.setrlimit(MARK_LIMIT, resource.prlimit(client_pid, MARK_LIMIT))
            connection.send(b"%d" % self.pid)
            return bool(connection.recv(16))
        return False

    def on_interrupt(self, *_: object) -> None:
        self.was_interrupted = True
        if self.is_interruptible:
            raise KeyboardInterrupt

    def perform(self, cell: dict[str, Any], client_pid: int) -> int:
        self.cells.count += 1
        exit_code = self.attempt(lambda: self.run(cell))
        if exit_code == 128 + signal.SIGINT:
            self.figures.discard()
        else:
            exit_code = self.attempt(self.figures.show_all) or exit_code
        for image in self.figures.take():
            self.send(frames.IMAGE, image)
        self.imports.remember()
        for notice in self.imports.stale():
            self.notice(notice)
        with suppress(OSError, MemoryError):  # the cell may have used up the descriptors, or the memory
            self.leftovers.flush_files()
            if not self.was_interrupted:  # or else its processes are about to end
                self.leftovers.tell_of_running(client_pid)
        return exit_code

    def attempt(self, action: Any) -> int:
        """Interrupts are let in only here, where they cannot leave a message half sent."""
        exit_code = 0
        try:
            try:
                self.is_interruptible = True
                action()
            finally:
                self.is_interruptible = False
                signal.signal(signal.SIGINT, self.on_interrupt)
        except BaseException as error:
            exit_code = tracebacks.report(error)
        if os.getpid() != self.pid:  # the cell forked, and its child has come to the end too
            self.surroundings.leave()
            os._exit(exit_code)
        return exit_code

    def run(self, cell: dict[str, Any]) -> None:
        if self.was_interrupted:
            raise KeyboardInterrupt
        self.surroundings.enter(cell)
        self.imports.refresh()
        value = self.cells.run(cell["source"], cell["args"], self.notice)
        if value is not None and os.getpid() == self.pid:
            self.figures.show_value(value)
            self.send(frames.VALUE, values.encode(value, self.notice))

    def notice(self, text: str) -> None:
        self.send(frames.NOTICE, text.encode(errors="backslashreplace")[:2000])

    def send(self, kind: bytes, data: bytes) -> None:
        if os.getpid() != self.pid:
            return
        with self.sending:
            before, self.is_interruptible = self.is_interruptible, False
            try:
                self.link.sendall(frames.pack(kind, data))
            finally:
                self.is_interruptible = before


def _read_cell() -> dict[str, Any]:
    cell: dict[str, Any] = json.loads(_read(frames.size_in(_read(frames.HEADER))))
    return cell


def _read(size: int) -> bytearray:
    """No more than that: the rest is the cell's own input."""
    data = bytearray()
    while len(data) < size:
        if not (piece := os.read(0, min(size - len(data), 1 << 16))):
            raise EOFError("the cell did not arrive")
        data += piece
    return data


def main() -> None:
    os.setsid()
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)  # without its keeper, no cell can reach it
    sys.path[0], sys.argv[:] = "", [""]
    try:
        Interpreter().serve()
    except BaseException as error:
        tracebacks.report(error)
    os._exit(1)  # without waiting for the cells' threads
