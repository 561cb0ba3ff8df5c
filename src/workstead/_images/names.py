"""What an image may be called: as in a registry, or by its digest."""

import re

from workstead._errors import InvalidArgumentError

_DIGEST = "sha256:[0-9a-f]{64}"
_HOST = r"(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-f:]+\])(?::[0-9]+)?"
_PART = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_NAME = rf"(?:{_HOST}/)?{_PART}(?:/{_PART})*(?::[A-Za-z0-9_][A-Za-z0-9_.-]{{0,127}})?(?:@{_DIGEST})?"


def is_digest(text: str) -> bool:
    return re.fullmatch(_DIGEST, text) is not None


def checked_reference(text: str) -> str:
    """A digest, or a name in the one form that it is kept in."""
    return text if isinstance(text, str) and is_digest(text) else checked_name(text)


def checked_name(text: str) -> str:
    if not (isinstance(text, str) and len(text) <= 400 and re.fullmatch(_NAME, text)) or text.startswith("sha256:"):
        raise InvalidArgumentError(
            f"{text!r:.120} cannot name an image. Write it as a registry would, in lower case: tiny, acme/tools:1.2. "
            "A digest is sha256: and all 64 of its digits."
        )
    return text.removesuffix(":latest")


def repository(name: str) -> str:
    """A name without its tag and digest."""
    return re.sub(":[^:/]*$", "", name.partition("@")[0])
