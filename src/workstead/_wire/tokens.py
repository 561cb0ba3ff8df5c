"""What a token allows."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Token:
    """With no `project` it reaches the whole server. Unless it is `admin`, it is an agent's, and changes no rule."""

    id: str
    name: str  # who the audit names
    admin: bool = False
    project: str | None = None
    workspace: str | None = None  # within `project`
    backends: tuple[str, ...] | None = None  # the ids that it may run on; None for all
    read_only: bool = False
    expires: float | None = None  # as `time.time()` counts
    secret: str | None = field(default=None, repr=False)  # only when it is made: the server keeps a hash
