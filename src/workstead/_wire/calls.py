"""The methods that travel as they are: `POST W/{part}/{method}`, with their arguments by name as a JSON object.

Both ends derive the rest from each method's signature, so there is no second description to keep in step.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, get_type_hints

import workstead

Need = Literal["read", "write", "admin", "root"]  # root is an admin whose token has no scope

_METHODS: dict[str, dict[Need, str]] = {
    "fs": {
        "read": "exists glob grep listdir readlink stat",
        "write": "chmod copy link mkdir remove rename symlink utime",
    },
    "history": {
        "read": "diff show snapshots steps",
        "write": "checkpoint restore snapshot undo",
        "admin": "delete_snapshot",
    },
    "git": {
        "read": "diff log ls_files rev_parse show status",
        "write": "add branch checkout cli clone commit fetch init pull push reset restore rm",
    },
    "artifacts": {"read": "get list", "write": "clone create delete pull push restore"},
    "policy": {"read": "get", "admin": "clear_gate set"},
    "egress": {"read": "get", "admin": "set"},
    "secrets": {"read": "list", "admin": "grant revoke"},
    "runtime": {"read": "route"},
    "audit": {"read": "alerts records verify"},
}
CALLS: dict[str, dict[str, Need]] = {
    part: {method: need for need, methods in needs.items() for method in methods.split()}
    for part, needs in _METHODS.items()
}


def class_of(part: str) -> type:
    found: type = getattr(workstead, "Files" if part == "fs" else part.capitalize())
    return found


@cache
def hints_of(method: Callable[..., Any]) -> dict[str, Any]:
    """Its annotations, those in quotes included."""
    return get_type_hints(method, localns=_PublicNames())


class _PublicNames(dict[str, Any]):
    """Only those that a module imports for type checking alone, and only on use, since each is slow to import."""

    def __missing__(self, name: str) -> Any:
        if name not in workstead.__all__ or not name[0].isupper():
            raise KeyError(name)
        return getattr(workstead, name)
