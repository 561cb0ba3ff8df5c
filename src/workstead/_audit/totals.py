"""Every workspace's meter readings in this process, for whoever wants their sum: a server's metrics."""

from typing import Protocol


class Watcher(Protocol):
    """Any thread may call it."""

    def count(self, key: str, amount: float) -> None: ...

    def time(self, key: str, seconds: float) -> None: ...


watchers: list[Watcher] = []


def count(key: str, amount: float) -> None:
    for watcher in watchers:
        watcher.count(key, amount)


def time(key: str, seconds: float) -> None:
    for watcher in watchers:
        watcher.time(key, seconds)
