"""The workspaces that this node owns and has on its disk. Any thread may use them."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from weakref import WeakValueDictionary

from workstead._fleet.replica import Replica
from workstead._home.names import Name


class Holding:
    def __init__(self, replica: Replica) -> None:
        self.replica = replica
        self.tenure = replica.tenure
        self.name = replica.tenure.name
        self.last_used = time.monotonic()
        self.users = 0
        self.is_leaving = False
        self.is_cut_off = False  # even those who were using it are to stop
        self.has_been_used = False
        self.is_damaged = False  # it is here only to be deleted

    @property
    def is_hollow(self) -> bool:
        """It has no database here, and so is not worth keeping."""
        return self.is_damaged or not self.tenure.head.exists


class Holdings:
    def __init__(self) -> None:
        self.on_change: Callable[[Holding], None] = lambda holding: None  # it has come, is lost, or has no database
        self._held: OrderedDict[Name, Holding] = OrderedDict()  # the least recently used first
        self._lock = threading.Lock()
        self._changing = WeakValueDictionary[Name, threading.Semaphore]()

    def __len__(self) -> int:
        return len(self._held)

    def get(self, name: Name) -> Holding | None:
        return self._held.get(name)

    def oldest(self, count: int | None = None) -> list[Holding]:
        with self._lock:
            return list(islice(self._held.values(), count))

    def changing(self, name: Name) -> threading.Semaphore:
        """Held while a workspace is brought here or made, or what listings show of it is changed."""
        with self._lock:
            return self._changing.setdefault(name, threading.Semaphore())

    def add(self, holding: Holding) -> None:
        holding.tenure.on_loss = lambda: self.on_change(holding)
        with self._lock:
            self._held[holding.name] = holding
        self.on_change(holding)

    @contextmanager
    def using(self, holding: Holding) -> Iterator[bool]:
        """Gives whether it is still to be had. If so, it is not let go of for being idle until the block ends."""
        with self._lock:
            if is_had := not (holding.is_leaving or holding.tenure.is_over):
                holding.users += 1
        try:
            yield is_had
        finally:
            if is_had:
                with self._lock:
                    holding.users -= 1
                self.touch(holding)

    def touch(self, holding: Holding) -> None:
        with self._lock:
            holding.last_used, holding.has_been_used = time.monotonic(), True
            if self._held.get(holding.name) is holding:
                self._held.move_to_end(holding.name)
        if holding.is_hollow:
            self.on_change(holding)

    def bar(self, holding: Holding, *, even_in_use: bool) -> bool:
        """Let nobody else begin to use it. True for the one caller who is then to `remove` it."""
        with self._lock:
            if holding.is_leaving or (holding.users and not even_in_use):
                return False
            holding.is_leaving = True
            return True

    def remove(self, holding: Holding) -> None:
        with self._lock:
            del self._held[holding.name]
