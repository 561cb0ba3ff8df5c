"""What the runtime needs to know of the image that a backend runs on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from workstead._egress.environment import NETWORK_ENVIRONMENT
from workstead._errors import FormatError, InvalidArgumentError
from workstead._runtime.request import ENVIRONMENT, checked_environment

# An image's own would lead away from the proxy, or describe a user and a place that the agent is not in.
_NOT_THE_IMAGES = frozenset(
    ("HOME", "USER", "LOGNAME", "PWD", "OLDPWD", "HOSTNAME", "all_proxy", "ALL_PROXY", *NETWORK_ENVIRONMENT)
)
_FIRST_ON_PATH = 2  # of our folders: the agent's own programs, and the script in front of git


class ImageContents(Protocol):
    @property
    def env(self) -> Mapping[str, str]:
        """What it adds to every run's environment, or changes there. It always has PATH."""

    @property
    def changing_folders(self) -> Sequence[str]:
        """The folders on its PATH that the agent can write, and that come before the system's."""

    def difference(self, program: str) -> str | None:
        """Why this program of the allow-list might not answer as the isolate does."""


def contents_for(backend: object, home: Path) -> ImageContents | None:
    contents = getattr(backend, "_contents", None)
    return contents(home) if contents else None


def merged_with_ours(env: Mapping[str, str]) -> dict[str, str]:
    """The part of an image's ENV that applies."""
    merged = {name: value for name, value in env.items() if name not in _NOT_THE_IMAGES}
    ours = ENVIRONMENT["PATH"].split(":")
    folders = [*ours[:_FIRST_ON_PATH], *env.get("PATH", "").split(":"), *ours[_FIRST_ON_PATH:]]
    merged["PATH"] = ":".join(dict.fromkeys(filter(None, folders)))
    if options := env.get("NODE_OPTIONS"):
        merged["NODE_OPTIONS"] = f"{ENVIRONMENT['NODE_OPTIONS']} {options}"
    try:
        return checked_environment(merged)
    except InvalidArgumentError as error:
        raise FormatError(f"The image's ENV cannot be used. {error} Build it again, or use another.") from None
