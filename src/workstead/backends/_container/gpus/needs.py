"""What some GPUs need of the host."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from workstead._errors import UnavailableError


class Needs(NamedTuple):
    devices: dict[str, str]  # each one's path on the host, by its path inside
    files: list[str]
    variables: dict[str, str]


def require_known(names: Sequence[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise UnavailableError(f"This machine has no GPU {unknown[0]!r}. Choose gpus from: {', '.join(known)}.")
