"""Names of workspaces: `project/name`."""

import re
from typing import NamedTuple

from workstead._errors import InvalidArgumentError

_PART = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


class Name(NamedTuple):
    project: str
    name: str

    @classmethod
    def parse(cls, text: str, default_project: str = "default") -> "Name":
        parts = text.split("/") if isinstance(text, str) else []
        if len(parts) not in (1, 2) or not all(map(is_valid_part, parts)):
            raise InvalidArgumentError(
                f"{text!r:.120} is not a valid name. Write name or project/name, where each part starts with a letter "
                "or digit and has at most 100 of A-Z, a-z, 0-9, '.', '_' and '-'."
            )
        return cls(*[default_project, *parts][-2:])

    def __str__(self) -> str:
        return f"{self.project}/{self.name}"


def is_valid_part(text: str) -> bool:
    return _PART.fullmatch(text) is not None
